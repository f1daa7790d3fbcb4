//! The framed shell, against a real /bin/sh.

use std::sync::Mutex;
use std::time::Duration;

use muster_tasks::{Command, Gate, Script, Shell};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::local;

#[test]
fn any_value_and_any_input_arrive_unchanged() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let shell = local::host(Gate::Open).connection;
    let config = Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let hostile = r#"([ '"`$\\\n\t#;*%(){}é\x01\x7f-]|[a-c0-7]|\\stream|\\c|\$\(exit\))*"#;
    let checked = TestRunner::new(config).run(&(hostile, any::<Vec<u8>>()), |(value, input)| {
        let script = Script::new(r#"printf %s "$VALUE" "$1" >&2; cat; exit 3"#)
            .var("VALUE", &value)
            .args([&value]);
        let output =
            runtime.block_on(shell.run(Command::from(script).stdin(input.clone()))).unwrap();
        prop_assert_eq!(
            (output.code, output.stdout, output.stderr),
            (3, input, value.repeat(2).into_bytes())
        );
        Ok(())
    });
    checked.unwrap();
}

#[tokio::test]
async fn one_shell_survives_a_syntax_error_an_exit_and_a_child_left_behind() {
    let shell = local::host(Gate::Open).connection;
    let run = async |text| shell.run(Script::new(text).into()).await.unwrap();
    let first = run("echo $$").await.stdout;
    assert_ne!(run("if then (").await.code, 0);
    assert_eq!(run("sleep 1 & cd /; exit 200").await.code, 200);
    assert_eq!(run("echo $$").await.stdout, first);
}

#[tokio::test]
async fn a_command_past_its_deadline_is_ended_with_its_children() {
    let shell = local::host(Gate::Open).connection;
    let child = Mutex::new(String::new());
    let watcher = |line: &str| line.clone_into(&mut child.lock().unwrap());
    let command = Command::from(Script::new("sleep 600 & echo $!; wait")).watch(&watcher);
    let error = shell.run(command.deadline(Duration::from_secs(2))).await.unwrap_err();
    assert!(error.to_string().contains("stopped after 2 s"));

    let wait_for_exit =
        r#"while grep -qs 'State:.[^Z]' "/proc/$CHILD/status"; do sleep 0.05; done"#;
    let child: u32 = child.lock().unwrap().parse().unwrap();
    assert_eq!(
        shell.run(Script::new(wait_for_exit).var("CHILD", child).into()).await.unwrap().code,
        0
    );
}

#[tokio::test]
async fn endless_output_and_a_nul_are_refused() {
    let shell = local::host(Gate::Open).connection;
    let refusal = async |script: Script| shell.run(script.into()).await.unwrap_err().to_string();
    assert!(refusal(Script::new("yes")).await.contains("more than 64 MiB"));
    assert!(refusal(Script::new("true").var("VALUE", "a\0b")).await.contains("NUL"));
}

#[tokio::test]
async fn a_stream_arrives_whole_or_its_reader_says_why_not() {
    let shell = local::host(Gate::Open).connection;
    let input: Vec<u8> = (0..3_000_000u32).map(|number| (number % 251) as u8).collect();
    let echoed = shell.stream(Script::new("cat").into(), &mut input.as_slice()).await.unwrap();
    assert!(echoed.stdout == input);
    let full =
        shell.stream(Script::new("cat >/dev/full").into(), &mut input.as_slice()).await.unwrap();
    assert!(full.success().unwrap_err().to_string().contains("No space left"));
}
