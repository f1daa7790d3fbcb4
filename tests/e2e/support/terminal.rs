//! muster on a terminal.

use std::io::{Read, Write};
use std::process::Stdio;

use super::Site;

impl Site {
    /// Runs muster on a terminal, and types each answer once its prompt appears. Returns the exit
    /// code and all output.
    #[track_caller]
    pub fn run_on_terminal(&self, arguments: &str, answers: &[(&str, &str)]) -> (i32, String) {
        let line = format!(
            "timeout --foreground 60 {} {arguments} -i inventory.ini",
            env!("CARGO_BIN_EXE_muster")
        );
        let mut command = self.command(&["inside", "script", "-qefc", &line, "/dev/null"]);
        command.current_dir(self.file("")).env("HOME", self.file("")).env("SHELL", "/bin/sh");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut screen = child.stdout.take().unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        let mut shown = Vec::new();
        for (prompt, answer) in answers {
            let start = shown.len();
            let mut byte = [0];
            while !shown[start..].ends_with(prompt.as_bytes()) {
                assert_eq!(
                    screen.read(&mut byte).unwrap(),
                    1,
                    "'{prompt}' is never asked:\n{}",
                    String::from_utf8_lossy(&shown)
                );
                shown.push(byte[0]);
            }
            // Echo is turned off just after the prompt, which discards anything typed before then.
            std::thread::sleep(std::time::Duration::from_millis(500));
            writeln!(keyboard, "{answer}").unwrap();
        }
        screen.read_to_end(&mut shown).unwrap();
        (child.wait().unwrap().code().unwrap(), String::from_utf8_lossy(&shown).into())
    }
}
