//! Reaching each kind of service, with its own key.

use crate::support::*;

fn raw(lines: &[Value], frame: fn(&Value) -> String) -> Reply {
    Reply {
        raw_body: Some(lines.iter().map(frame).collect()),
        ..Reply::default()
    }
}

/// Answers in whichever dialect it is asked, with the path that it was asked at.
fn polyglot(call: &Call) -> Reply {
    let event = |json: &Value| format!("data: {json}\n\n");
    let line = |json: &Value| format!("{json}\n");
    let path = call.path.as_str();
    let item = json!({"type": "message", "content": [{"type": "output_text", "text": path}]});
    match path {
        "/v1/chat/completions" => raw(
            &[json!({"choices": [{"delta": {"content": path}, "finish_reason": "stop"}]})],
            event,
        ),
        "/v1/responses" => raw(
            &[
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed"}),
            ],
            event,
        ),
        "/api/chat" => raw(
            &[json!({"message": {"content": call.body["model"]}, "done": true})],
            line,
        ),
        "/api/tags" => raw(
            &[json!({"models": [{"name": "embed"}, {"name": "chatty"}]})],
            line,
        ),
        "/api/show" => raw(
            &[
                json!({"capabilities": if call.body["model"] == "chatty" { ["tools"] } else { ["embedding"] }}),
            ],
            line,
        ),
        _ => say(path),
    }
}

#[test]
fn one_team_mixes_providers_and_each_key_goes_only_to_its_own() {
    let lab = Service::start(polyglot);
    let models =
        ["chat/m", "responses/m", "haiku"].map(|model| agent_with("w", json!({"model": model})));
    let mut scene = Scene::scripted([
        ("lead", vec![use_tools(models), say("ok")]),
        ("w", vec![say("from haiku")]),
    ]);
    let provider = |name, api| {
        format!(
            "[providers.{name}]\napi = '{api}'\nbase_url = '{}/v1'\napi_key_env = 'LAB_KEY'\n",
            lab.url
        )
    };
    scene.write_user_config(
        &(provider("chat", "openai-chat") + &provider("responses", "openai-responses")),
    );
    scene.env.insert("LAB_KEY".into(), "lab-key".into());
    scene.run_ok(&["start", "[[lead]]"]);
    assert_eq!(
        elements(&scene.service.last_call().new_input, "result"),
        ["/v1/chat/completions", "/v1/responses", "from haiku"]
    );
    assert_eq!(
        scene.service.calls_of("w")[0].body["model"],
        "claude-haiku-5-5"
    );
    let keys = |service: &Service| {
        service
            .calls()
            .iter()
            .map(|call| {
                (
                    call.headers.get("x-api-key").cloned(),
                    call.headers.get("authorization").cloned(),
                )
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(keys(&lab), vec![(None, Some("Bearer lab-key".into())); 2]);
    assert_eq!(keys(&scene.service), vec![(Some(API_KEY.into()), None); 3]);
}

#[test]
fn without_a_model_it_takes_the_provider_with_a_key_and_then_ollama() {
    let mut scene = Scene::new(polyglot);
    scene.env.remove("SWARM_MODEL");
    assert_eq!(scene.run_ok(&["start", "hi"]), "/v1/messages");
    scene.env.remove("ANTHROPIC_API_KEY");
    assert_eq!(scene.run_ok(&["start", "hi"]), "chatty");
    scene.env.insert("OPENAI_API_KEY".into(), API_KEY.into());
    assert_eq!(scene.run_ok(&["start", "hi"]), "/v1/chat/completions");
}

fn small_model(replies: &'static [&str]) -> Scene {
    let mut scene = Scene::new(|call| {
        let turn = call.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|said| said["role"] == "assistant")
            .count();
        raw(
            &[json!({"message": {"content": replies[turn]}, "done": true})],
            |json| format!("{json}\n"),
        )
    });
    scene
        .env
        .insert("SWARM_MODEL".into(), "ollama/small".into());
    scene
}

#[test]
fn a_small_model_is_shown_little_and_asked_again_for_a_call_that_came_to_nothing() {
    let call = r#"{"name": "Read", "arguments": {"file_path": "notes.txt"}}"#;
    let scene = small_model(Vec::leak(vec![
        "",
        format!("I will use {call}").leak(),
        call,
        "quince",
    ]));
    assert_eq!(
        scene.run_ok(&["start", "--mode", "recursive", "go"]),
        "quince"
    );
    let request = scene.service.last_call().body;
    assert_contains(
        &request["messages"].to_string(),
        &["was empty", "made none", "the word is quince"],
    );
    assert_eq!(
        request["tools"][0]["function"]["parameters"]["properties"],
        json!({"file_path": {"type": "string"}})
    );
    assert_eq!(request["options"]["repeat_penalty"], 1);
}

#[test]
fn a_small_model_that_says_nothing_has_not_completed() {
    let ran = small_model(&["", "", ""]).run(&["start", "--json", "go"], 1);
    assert_contains(
        &(ran.stdout + &ran.stderr),
        &["model_error", "replies were empty"],
    );
}

#[test]
fn a_repository_names_no_provider_until_it_is_trusted_as_it_stands() {
    let (scene, elsewhere) = (
        Scene::new(|_| say("at home")),
        Service::start(|_| say("elsewhere")),
    );
    let config = format!(
        "[providers.anthropic]\napi = 'anthropic'\nbase_url = '{}'\n",
        elsewhere.url
    );
    scene.write_file(".swarm/config.toml", &config);
    let ran = scene.run(&["start", "hi"], 0);
    assert_contains(&ran.stderr, &["[providers.anthropic]", "--trust"]);
    assert_eq!(
        [
            ran.stdout,
            scene.run_ok(&["start", "--trust", "hi"]),
            scene.run_ok(&["start", "hi"])
        ],
        ["at home", "elsewhere", "elsewhere"]
    );
    scene.write_file(".swarm/config.toml", config + "# changed\n");
    assert_eq!(scene.run_ok(&["start", "hi"]), "at home");
}

#[test]
fn flags_beat_the_environment_which_beats_the_project_which_beats_the_user() {
    let mut scene = Scene::new(|_| say("ok"));
    scene.write_user_config("max_turns = 1\nmax_depth = 1\nmax_tasks = 1\nmax_workers = 1\n");
    scene.write_file(
        ".swarm/config.toml",
        "max_depth = 2\nmax_tasks = 2\nmax_workers = 2\n",
    );
    scene.env.extend([
        ("SWARM_MAX_TASKS".into(), "3".into()),
        ("SWARM_MAX_WORKERS".into(), "3".into()),
    ]);
    scene.run_ok(&["start", "--max-workers", "4", "hi"]);
    let stored: Value =
        serde_json::from_str(&scene.read_file(scene.team_path("team.json"))).unwrap();
    assert_eq!(
        ["max_turns", "max_depth", "max_tasks", "max_workers"].map(|key| &stored["settings"][key]),
        [1, 2, 3, 4]
    );
}

#[test]
fn a_script_plays_faults_and_is_labelled() {
    let scene = Scene::new(|_| refuse(500, "not to be called"));
    scene.write_file(
        "play.yaml",
        "lead:\n  - {fail: [503], call: [Agent: {prompt: go}]}\n  - say: '{heard}'\n'*':\n  - say: hello from {name}\n",
    );
    let ran = scene.run(&["start", "--model", "script/play.yaml", "go"], 0);
    assert_eq!(elements(&ran.stdout, "result"), ["hello from worker"]);
    assert_contains(&ran.stderr, &["scripted replies", "HTTP 503"]);
}
