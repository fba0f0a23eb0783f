//! Each mistake gets one clear message, and loses nothing.

use std::process::Stdio;

use crate::support::*;

#[test]
fn mistakes_in_usage_and_settings_exit_with_2() {
    let scene = Scene::new(|_| say("unused"));
    scene.write_file("broken.yaml", "lead:\n  - sya: hello\n");
    for (args, parts) in [
        (
            &["start", "--team", "../out"][..],
            &["not a valid name"][..],
        ),
        (&["start", "--agent", "lead"], &["reserved"]),
        (
            &["start", "--agent", "w:wizard"],
            &["wizard", "general-purpose"],
        ),
        (&["start", " "], &["empty"]),
        (&["start", "--model", "gpt", "hi"], &["PROVIDER/ID"]),
        (
            &["start", "--model", "acme/x", "hi"],
            &["no provider \"acme\"", "ollama"],
        ),
        (
            &["start", "--model", "script/broken.yaml", "hi"],
            &["line 2", "sya"],
        ),
        (&["start", "--max-memory", "lots", "hi"], &["200M"]),
        (&["send", "a b", "hi"], &["not an address"]),
    ] {
        assert_contains(&scene.run(args, 2).stderr, parts);
    }
    scene.write_user_config("\nmax_trns = 3\n");
    assert_contains(
        &scene.run(&["start", "hi"], 2).stderr,
        &["config.toml:2", "max_turns"],
    );
    assert_eq!(
        (
            scene.run_ok(&["teams", "--json"]).as_str(),
            scene.service.calls().len()
        ),
        ("[]", 0)
    );
}

#[test]
fn a_rule_about_no_tool_is_refused_wherever_it_is_written() {
    const ERROR: &str = "there is no tool \"Bsh\"; use one of Read, Write";
    let mut scene = Scene::unscripted();

    for command in ["start", "node"] {
        let refused = scene.run(&[command, "--deny", "Bsh(rm:*)"], EXIT_USAGE);
        assert_contains(&refused.stderr, &["for '--deny <RULE>'", ERROR]);
    }

    scene.set_env("SWARM_DENY", "Bsh");
    let refused = scene.run(&["start", "hi"], EXIT_USAGE);
    assert_contains(&refused.stderr, &["SWARM_DENY", ERROR]);
    scene.remove_env("SWARM_DENY");

    scene.define_agent("painter", "tools: read, Bsh");
    let listed = scene.run(&["agents"], EXIT_OK);
    assert_contains(&listed.stderr, &["there is no such tool: Bsh"]);

    scene.write_user_config("\ndeny = ['Bsh']\n");
    let refused = scene.run(&["start", "hi"], EXIT_USAGE);
    assert_contains(&refused.stderr, &["config.toml:2: deny", ERROR]);
}

#[test]
fn without_a_key_a_prompt_is_refused_but_the_team_starts() {
    let mut scene = Scene::new(|_| refuse(404, "no Ollama here"));
    scene.env.remove("ANTHROPIC_API_KEY");
    assert_contains(
        &scene.run(&["start", "hi"], 2).stderr,
        &["set ANTHROPIC_API_KEY"],
    );
    scene.env.remove("SWARM_MODEL");
    assert_contains(
        &scene.run(&["start", "hi"], 2).stderr,
        &["ANTHROPIC_API_KEY", "Ollama", "swarm demo"],
    );
    let welcome = scene.run_ok(&["start", "--detach"]);
    assert_contains(
        &welcome,
        &[
            &scene.wait_for_pid("lead").to_string(),
            scene.team_path("mailbox").to_str().unwrap(),
        ],
    );
    assert!(scene.mailbox("lead").is_empty());
}

#[test]
fn a_service_that_refuses_for_good_is_asked_once_and_the_prompt_is_kept() {
    let scene = Scene::new(|call| {
        if call.body["model"] == "test" {
            refuse(404, "model: test")
        } else {
            say(&call.tag)
        }
    });
    assert_contains(
        &scene.run(&["start", "[[kept]]"], 1).stderr,
        &["HTTP 404: model: test", "swarm resume"],
    );
    assert_eq!(scene.service.calls().len(), 1);
    assert_eq!(
        elements(
            &scene.run_ok(&["resume", "lead", "--model", "anthropic/right"]),
            "result"
        ),
        ["kept"]
    );
}

#[test]
fn an_unreachable_service_is_named() {
    let mut scene = Scene::new(|_| say("unused"));
    // Bound, so that nothing else takes the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    scene.env.insert("ANTHROPIC_BASE_URL".into(), url.clone());
    assert_contains(
        &scene.run(&["start", "hi"], 1).stderr,
        &[&format!("cannot reach {url}"), "refused"],
    );
}

#[test]
fn a_team_has_one_coordinator_and_one_workspace() {
    let mut scene = Scene::new(|_| say("ok"));
    let first = scene.launch(&["start"]);
    scene.wait_for_pid("lead");
    for args in [
        &["start", "hi"][..],
        &["start", "--detach", "--fresh"],
        &["rm"],
    ] {
        assert_contains(
            &scene.run(args, 1).stderr,
            &[&format!("already running (pid {})", first.pid())],
        );
    }
    scene.run_ok(&["stop"]);
    first.finish(0);
    scene.work = scene.path("home");
    assert_contains(
        &scene.run(&["start", "hi"], 2).stderr,
        &["belongs to", "--fresh"],
    );
}

#[test]
fn a_closed_stdout_loses_no_answer() {
    let scene = Scene::new(|_| say("the answer"));
    let into_closed_pipe = |args| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = scene
            .command(args)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        (ran.status.code(), String::from_utf8(ran.stderr).unwrap())
    };
    let (code, said) = into_closed_pipe(&["start", "hi"]);
    assert_eq!(code, Some(1));
    assert_contains(&said, &["cannot write to standard output", "swarm wait"]);
    assert_contains(&scene.run_ok(&["wait", "lead"]), &["the answer"]);
    assert_eq!(
        into_closed_pipe(&["logs", "lead"]),
        (Some(0), String::new())
    );
}

#[test]
fn a_text_past_the_limit_is_refused_quickly() {
    let scene = Scene::new(|_| say("unused"));
    let ran = scene
        .command(&["start", "-"])
        .stdin(std::fs::File::open("/dev/zero").unwrap())
        .output()
        .unwrap();
    assert_eq!(ran.status.code(), Some(2));
    assert_contains(&String::from_utf8_lossy(&ran.stderr), &["at most 4 MiB"]);
}
