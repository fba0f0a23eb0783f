//! Each mistake gets one clear message, and loses nothing.

use std::process::Stdio;

use crate::support::*;

#[test]
fn mistakes_in_usage_and_settings_exit_with_2() {
    let scene = Scene::new(|_| say("unused"));
    scene.put("broken.yaml", "lead:\n  - sya: hello\n");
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
        mentions(&scene.run(args, 2).err, parts);
    }
    scene.configure("\nmax_trns = 3\n");
    mentions(
        &scene.run(&["start", "hi"], 2).err,
        &["config.toml:2", "max_turns"],
    );
    assert_eq!(
        (
            scene.ok(&["teams", "--json"]).as_str(),
            scene.service.calls().len()
        ),
        ("[]", 0)
    );
}

#[test]
fn without_a_key_a_prompt_is_refused_but_the_team_starts() {
    let mut scene = Scene::new(|_| refuse(404, "no Ollama here"));
    scene.env.remove("ANTHROPIC_API_KEY");
    mentions(
        &scene.run(&["start", "hi"], 2).err,
        &["set ANTHROPIC_API_KEY"],
    );
    scene.env.remove("SWARM_MODEL");
    mentions(
        &scene.run(&["start", "hi"], 2).err,
        &["ANTHROPIC_API_KEY", "Ollama", "swarm demo"],
    );
    let welcome = scene.ok(&["start", "--detach"]);
    mentions(
        &welcome,
        &[
            &scene.pid("lead").to_string(),
            scene.state("mailbox").to_str().unwrap(),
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
    mentions(
        &scene.run(&["start", "[[kept]]"], 1).err,
        &["HTTP 404: model: test", "swarm resume"],
    );
    assert_eq!(scene.service.calls().len(), 1);
    assert_eq!(
        elements(
            &scene.ok(&["resume", "lead", "--model", "anthropic/right"]),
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
    mentions(
        &scene.run(&["start", "hi"], 1).err,
        &[&format!("cannot reach {url}"), "refused"],
    );
}

#[test]
fn a_team_has_one_coordinator_and_one_workspace() {
    let mut scene = Scene::new(|_| say("ok"));
    let first = scene.launch(&["start"]);
    scene.pid("lead");
    for args in [
        &["start", "hi"][..],
        &["start", "--detach", "--fresh"],
        &["rm"],
    ] {
        mentions(
            &scene.run(args, 1).err,
            &[&format!("already running (pid {})", first.pid())],
        );
    }
    scene.ok(&["stop"]);
    first.finish(0);
    scene.work = scene.path("home");
    mentions(
        &scene.run(&["start", "hi"], 2).err,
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
    mentions(&said, &["cannot write to standard output", "swarm wait"]);
    mentions(&scene.ok(&["wait", "lead"]), &["the answer"]);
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
    mentions(&String::from_utf8_lossy(&ran.stderr), &["at most 4 MiB"]);
}
