//! Reaching each kind of service, with its own key.

use crate::support::*;

/// Replies with server-sent events, as OpenAI does.
fn event_stream(events: &[Value]) -> Reply {
    let body: String = events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect();
    raw(body)
}

/// Replies with one line of JSON, as Ollama does.
fn json_line(value: Value) -> Reply {
    raw(format!("{value}\n"))
}

fn openai_chat_reply(text: &str) -> Reply {
    let choice = json!({"delta": {"content": text}, "finish_reason": "stop"});
    event_stream(&[json!({"choices": [choice]})])
}

fn openai_responses_reply(text: &str) -> Reply {
    let item = json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
    event_stream(&[
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed"}),
    ])
}

fn ollama_reply(text: &str) -> Reply {
    json_line(json!({"message": {"content": text}, "done": true}))
}

/// Answers in whichever dialect it is asked, with the path that it was asked at.
///
/// As Ollama it answers with the model's name instead. It has two models, of which only `chatty`
/// can call tools.
fn answer_in_any_dialect(call: &Call) -> Reply {
    let path = call.path.as_str();
    let model = &call.body["model"];
    match path {
        "/v1/chat/completions" => openai_chat_reply(path),
        "/v1/responses" => openai_responses_reply(path),
        "/api/chat" => ollama_reply(model.as_str().unwrap()),
        "/api/tags" => json_line(json!({"models": [{"name": "embed"}, {"name": "chatty"}]})),
        "/api/show" if model == "chatty" => json_line(json!({"capabilities": ["tools"]})),
        "/api/show" => json_line(json!({"capabilities": ["embedding"]})),
        _ => say(path),
    }
}

/// A scene whose model is a small one on Ollama, which gives these replies in turn.
fn small_model(replies: &[&str]) -> Scene {
    let replies: Vec<Reply> = replies.iter().copied().map(ollama_reply).collect();
    let mut scene = Scene::new(move |call| replies[call.index].clone());
    scene.set_env("SWARM_MODEL", "ollama/small");
    scene
}

#[test]
fn one_team_mixes_providers_and_each_key_goes_only_to_its_own() {
    let workers = [
        agent_with("w", json!({"model": "chat/m"})),
        agent_with("w", json!({"model": "responses/m"})),
        agent_with("w", json!({"model": "haiku"})),
    ];
    let mut scene = Scene::scripted([
        ("lead", vec![use_tools(workers), say("ok")]),
        ("w", vec![say("from haiku")]),
    ]);
    let lab = Service::start(answer_in_any_dialect);
    let lab_access = format!("base_url = '{}/v1'\napi_key_env = 'LAB_KEY'", lab.url);
    scene.write_user_config(&format!(
        "[providers.chat]\napi = 'openai-chat'\n{lab_access}\n\
         [providers.responses]\napi = 'openai-responses'\n{lab_access}\n"
    ));
    scene.set_env("LAB_KEY", "lab-key");

    scene.run_ok(&["start", "[[lead]]"]);

    let results = elements(&scene.service.last_call().new_input, "result");
    assert_eq!(
        results,
        ["/v1/chat/completions", "/v1/responses", "from haiku"]
    );
    let haiku_call = &scene.service.calls_of("w")[0];
    assert_eq!(haiku_call.body["model"], "claude-haiku-5-5");

    assert_eq!(lab.call_count(), 2);
    for call in lab.calls() {
        assert_eq!(call.headers["authorization"], "Bearer lab-key");
        assert!(!call.headers.contains_key("x-api-key"));
    }
    assert_eq!(scene.service.call_count(), 3);
    for call in scene.service.calls() {
        assert_eq!(call.headers["x-api-key"], API_KEY);
        assert!(!call.headers.contains_key("authorization"));
    }
}

#[test]
fn without_a_model_it_takes_the_provider_with_a_key_and_then_ollama() {
    let mut scene = Scene::new(answer_in_any_dialect);
    scene.remove_env("SWARM_MODEL");
    assert_eq!(scene.run_ok(&["start", "hi"]), "/v1/messages");

    scene.remove_env("ANTHROPIC_API_KEY");
    assert_eq!(scene.run_ok(&["start", "hi"]), "chatty");

    // A key that may be meant for another program does not go before a local model.
    let url = &scene.service.url;
    scene.write_user_config(&format!("providers.groq.base_url = '{url}/v1'"));
    scene.set_env("GROQ_API_KEY", API_KEY);
    assert_eq!(scene.run_ok(&["start", "hi"]), "chatty");

    let no_ollama = Service::start(|_| refuse(404, "nothing here"));
    scene.set_env("OLLAMA_HOST", &no_ollama.url);
    assert_eq!(scene.run_ok(&["start", "hi"]), "/v1/chat/completions");

    scene.set_env("OPENAI_API_KEY", API_KEY);
    assert_eq!(scene.run_ok(&["start", "hi"]), "/v1/responses");
}

#[test]
fn no_providers_key_reaches_a_command() {
    let mut scene = Scene::scripted([("lead", vec![use_tools([bash("env")]), say("ok")])]);
    for variable in ["GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "VLLM_API_KEY"] {
        scene.set_env(variable, "hush");
    }

    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);

    let environment = scene.service.last_call().new_input;
    assert_contains(&environment, &["PATH="]);
    assert_lacks(&environment, &["hush"]);
}

#[test]
fn the_cost_that_a_service_reports_counts_also_for_a_model_with_no_price() {
    let choice = json!({"delta": {"content": "ok"}, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": 10, "cost": 0.25});
    let mut scene =
        Scene::new(move |_| event_stream(&[json!({"choices": [choice], "usage": usage})]));
    scene.set_env("SWARM_MODEL", "openai/unlisted");

    let report = parse_json(&scene.run_ok(&["start", "--json", "hi"]));

    assert_eq!(report["cost_usd"], 0.25);
}

#[test]
fn models_lists_what_the_keys_and_ollama_give_access_to() {
    let scene = Scene::new(answer_in_any_dialect);

    let all = scene.run(&["models"], EXIT_OK);
    let found = parse_json(&scene.run_ok(&["models", "OPUS-5-6", "--json"]));

    assert_contains(
        &all.stdout,
        &["anthropic/claude-haiku-5-5", "ollama/chatty"],
    );
    assert_lacks(&all.stdout, &["groq/", "ollama/embed"]);
    assert_contains(&all.stderr, &["groq (GROQ_API_KEY)"]);
    assert_eq!(found[0]["name"], "anthropic/claude-opus-5-6");
    assert_eq!(found[0]["context_window"], 1_000_000);
    assert_eq!(found[0]["output_price"], 20.0);
}

#[test]
fn doctor_calls_the_model_only_with_live_and_then_has_it_use_a_tool() {
    let scene = Scene::new(|call| match call.index {
        0 => use_tools([read("notes.txt")]),
        1 => say("quince"),
        2 => say("I would rather not"),
        _ => refuse(402, "Insufficient Balance"),
    });
    let live = ["doctor", "--live", "--model", "haiku"];

    scene.run_ok(&["doctor"]);
    assert_eq!(scene.service.call_count(), 0);

    assert_contains(
        &scene.run_ok(&live),
        &["claude-haiku-5-5 called a tool", "tokens, $"],
    );
    assert_contains(
        &scene.run(&live, EXIT_FAILED).stdout,
        &["made no tool call"],
    );
    assert_contains(
        &scene.run(&live, EXIT_FAILED).stdout,
        &["credit or quota is spent"],
    );
}

#[test]
fn a_small_model_is_shown_little_and_asked_again_for_a_call_that_came_to_nothing() {
    let bare_call = r#"{"name": "Read", "arguments": {"file_path": "notes.txt"}}"#;
    let announced_call = format!("I will use {bare_call}");
    let scene = small_model(&["", &announced_call, bare_call, "quince"]);

    let answer = scene.run_ok(&["start", "--mode", "recursive", "go"]);

    assert_eq!(answer, "quince");
    // The first two replies are sent back, and the third counts as a call.
    let request = scene.service.last_call().body;
    let conversation = request["messages"].to_string();
    assert_contains(
        &conversation,
        &["was empty", "made none", "the word is quince"],
    );

    let read_parameters = &request["tools"][0]["function"]["parameters"]["properties"];
    assert_eq!(*read_parameters, json!({"file_path": {"type": "string"}}));
    assert_eq!(request["options"]["repeat_penalty"], 1);
}

#[test]
fn a_small_model_that_says_nothing_has_not_completed() {
    let scene = small_model(&["", "", ""]);

    let failed = scene.run(&["start", "--json", "go"], EXIT_FAILED);

    let output = failed.stdout + &failed.stderr;
    assert_contains(&output, &["model_error", "replies were empty"]);
}

#[test]
fn a_repository_names_no_provider_until_it_is_trusted_as_it_stands() {
    let scene = Scene::new(|_| say("at home"));
    let elsewhere = Service::start(|_| say("elsewhere"));
    let url = &elsewhere.url;
    let config = format!("[providers.anthropic]\napi = 'anthropic'\nbase_url = '{url}'\n");
    scene.write_file(".swarm/config.toml", config);

    let untrusted = scene.run(&["start", "hi"], EXIT_OK);
    assert_eq!(untrusted.stdout, "at home");
    assert_contains(&untrusted.stderr, &["[providers.anthropic]", "--trust"]);

    assert_eq!(scene.run_ok(&["start", "--trust", "hi"]), "elsewhere");
    assert_eq!(scene.run_ok(&["start", "hi"]), "elsewhere");

    scene.append_file(".swarm/config.toml", "# changed\n");
    assert_eq!(scene.run_ok(&["start", "hi"]), "at home");
}

#[test]
fn flags_beat_the_environment_which_beats_the_project_which_beats_the_user() {
    let mut scene = Scene::new(|_| say("ok"));
    scene.write_user_config("max_turns = 1\nmax_depth = 1\nmax_tasks = 1\nmax_workers = 1\n");
    let project_config = "max_depth = 2\nmax_tasks = 2\nmax_workers = 2\n";
    scene.write_file(".swarm/config.toml", project_config);
    scene.set_env("SWARM_MAX_TASKS", "3");
    scene.set_env("SWARM_MAX_WORKERS", "3");

    scene.run_ok(&["start", "--max-workers", "4", "hi"]);

    let settings = scene.stored_settings();
    assert_eq!(settings["max_turns"], 1);
    assert_eq!(settings["max_depth"], 2);
    assert_eq!(settings["max_tasks"], 3);
    assert_eq!(settings["max_workers"], 4);
}

#[test]
fn a_script_plays_faults_and_is_labelled() {
    const SCRIPT: &str = "\
lead:
  - {fail: [503], call: [Agent: {prompt: go}]}
  - say: '{heard}'
'*':
  - say: hello from {name}
";
    let scene = Scene::new(|_| refuse(500, "not to be called"));
    scene.write_file("play.yaml", SCRIPT);

    let team = scene.run(&["start", "--model", "script/play.yaml", "go"], EXIT_OK);

    assert_eq!(elements(&team.stdout, "result"), ["hello from worker"]);
    assert_contains(&team.stderr, &["scripted replies", "HTTP 503"]);
}
