//! Headless Chromium, through WebDriver.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::served::{http, wait_until};

pub struct Browser {
    driver: Child,
    address: String,
    session: String,
}

impl Browser {
    pub fn open() -> Self {
        let mut driver = Command::new("chromedriver")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/test installs Chromium");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines
            .find_map(|line| {
                Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
            })
            .unwrap();
        let flags = "headless no-sandbox disable-gpu disable-quic no-first-run \
            disable-background-networking disable-component-update disable-sync no-proxy-server";
        let flags: Vec<_> = flags
            .split(' ')
            .chain(["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"])
            .map(|flag| format!("--{flag}"))
            .collect();
        let options = json!({ "goog:chromeOptions": { "args": flags } });
        let capabilities = json!({ "capabilities": { "alwaysMatch": options } });
        let address = format!("127.0.0.1:{port}");
        let reply = http(&address, "POST /session", &[], &capabilities.to_string()).json();
        let browser = Self {
            session: reply["value"]["sessionId"]
                .as_str()
                .unwrap_or_else(|| panic!("{reply}"))
                .into(),
            driver,
            address,
        };
        browser.resize(1280, 800);
        browser
    }

    fn post(&self, path: &str, body: Value) -> Option<Value> {
        let reply = http(
            &self.address,
            &format!("POST /session/{}/{path}", self.session),
            &[],
            &body.to_string(),
        );
        (reply.status == 200).then(|| reply.json()["value"].take())
    }

    pub fn resize(&self, width: u32, height: u32) {
        let screen = json!({
            "width": width,
            "height": height,
            "deviceScaleFactor": 1,
            "mobile": width < 700,
        });
        self.post(
            "goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }),
        )
        .unwrap();
    }

    pub fn navigate(&self, url: &str) {
        self.post("url", json!({ "url": url })).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .unwrap_or_default()
    }

    pub fn text_of(&self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector('{selector}').innerText"))
            .as_str()
            .unwrap_or_default()
            .into()
    }

    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, words: &str) {
        wait_until(&format!("{selector} shows {words}"), || {
            self.text_of(selector).contains(words).then_some(())
        });
    }

    /// Clicks the button, link or option with that text or label.
    #[track_caller]
    pub fn click(&self, name: &str) {
        let path =
            format!("(//button|//a|//option)[normalize-space()='{name}' or @aria-label='{name}']");
        wait_until(&format!("{name} is clicked"), || {
            let found = self.post("element", json!({ "using": "xpath", "value": path }))?;
            self.post(
                &format!("element/{}/click", found.as_object()?.values().next()?.as_str()?),
                json!({}),
            )
        });
    }

    /// Clicks twice at the place of that button, with `pause_ms` between, whatever is there by then.
    #[track_caller]
    pub fn click_twice(&self, name: &str, pause_ms: u32) {
        let path =
            format!("(//button[normalize-space()='{name}' or @aria-label='{name}'])[last()]");
        let button = wait_until(&format!("{name} is there"), || {
            self.post("element", json!({ "using": "xpath", "value": path }))
        });
        let [down, up] =
            ["pointerDown", "pointerUp"].map(|action| json!({ "type": action, "button": 0 }));
        let pointer_move = json!({ "type": "pointerMove", "origin": button, "x": 0, "y": 0 });
        let pause = json!({ "type": "pause", "duration": pause_ms });
        let actions = json!([pointer_move, down, up, pause, down, up]);
        let mouse = json!({ "type": "pointer", "id": "mouse", "actions": actions });
        self.post("actions", json!({ "actions": [mouse] })).unwrap();
    }

    /// Presses Tab until the element with that text or label has the focus.
    #[track_caller]
    pub fn tab_to(&self, name: &str) {
        wait_until(&format!("{name} has the focus"), || {
            self.type_keys("\t");
            let focused = self
                .evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText");
            (focused == name).then_some(())
        });
    }

    pub fn go_back(&self) {
        self.post("back", json!({})).unwrap();
    }

    /// Types into the element that has the focus. A tab presses Tab, and a newline presses Enter.
    pub fn type_keys(&self, text: &str) {
        let keys = text.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let actions: Vec<_> = keys
            .chars()
            .flat_map(|key| {
                ["keyDown", "keyUp"].map(|action| json!({ "type": action, "value": key }))
            })
            .collect();
        self.post(
            "actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": actions }] }),
        )
        .unwrap();
    }

    /// Checks that the page is no wider than the screen. If `MUSTER_SCREENSHOTS` names a folder,
    /// also saves a screenshot there.
    #[track_caller]
    pub fn check_layout(&self, name: &str) {
        if let Ok(folder) = std::env::var("MUSTER_SCREENSHOTS") {
            let picture =
                http(&self.address, &format!("GET /session/{}/screenshot", self.session), &[], "")
                    .json();
            std::fs::write(
                format!("{folder}/{name}.png"),
                BASE64_STANDARD.decode(picture["value"].as_str().unwrap()).unwrap(),
            )
            .unwrap();
        }
        assert_eq!(
            self.evaluate(
                "document.documentElement.scrollWidth <= document.documentElement.clientWidth"
            ),
            true,
            "{name}"
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        http(&self.address, &format!("DELETE /session/{}", self.session), &[], "");
        self.driver.kill().ok();
        self.driver.wait().ok();
    }
}
