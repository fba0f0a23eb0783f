//! The screens, as snapshots. `INSTA_UPDATE=always cargo test ui` rewrites them.

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event as Input, KeyCode};
use serde_json::{Value, json};

use super::chat::scene::Scene;
use super::editor::Editor;
use super::top::view::{Mode, View};
use crate::client::Update;
use crate::coordinator::State;
use crate::protocol::{Entry, Name};

const NOW: u64 = 75_000;

/// A lead and its workers: the first has failed, the second asks, and the others are at work.
fn story(workers: usize) -> Vec<Entry> {
    let spend = json!({"tokens": 12_300, "usd": 0.042});
    let mut events = vec![json!({"event": "team_started", "pid": 1})];
    for index in 0..=workers {
        let (name, task) = (
            ["lead", "读者", "coder"]
                .get(index)
                .map_or(format!("worker-{index}"), |name| name.to_string()),
            format!("a{index:08}"),
        );
        let (role, parent, above) = if index == 0 {
            ("lead", None, None)
        } else {
            ("worker", Some("lead"), Some("a00000000"))
        };
        let tool = if index == 0 {
            "Agent review".into()
        } else {
            format!("Read src/\u{1b}[31mfile{index}.rs")
        };
        events.extend([
            json!({"event": "agent_created", "agent": {"name": name, "type": "general-purpose", "role": role, "parent": parent, "ancestors": [], "depth": 1}}),
            json!({"event": "task_created", "task": {"id": task, "agent": name, "description": "review a file", "parent": above, "background": false, "by_agent": true}}),
            json!({"event": "task_started", "task": task}),
            json!({"event": "worker_started", "agent": name, "pid": 100 + index}),
            json!({"event": "call_answered", "agent": name, "usage": {}, "spent": spend, "tools": [tool]}),
        ]);
    }
    let failure = json!({"task_id": "a00000001", "status": "failed", "reason": "budget_exceeded", "summary": "it used all its 3 turns",
        "result": "", "total_tokens": 1, "tool_uses": 1, "duration_ms": 2000, "restarts": 0});
    events.extend([
        json!({"event": "worker_exited", "agent": "读者", "restart": false}),
        json!({"event": "task_ended", "notification": failure}),
        json!({"event": "task_announced", "task": "a00000001"}),
        json!({"event": "asked", "question": {"id": "q1", "agent": "coder", "what": "Bash cargo test"}}),
    ]);
    let entry = |(index, mut event): (usize, Value)| {
        event["at"] = json!(index * 10);
        serde_json::from_value(event).unwrap()
    };
    events.into_iter().enumerate().map(entry).collect()
}

fn top(workers: usize, selected: &str, mode: Mode) -> TestBackend {
    let mut view = View::new("review".parse().unwrap(), State::default(), false);
    story(workers).iter().for_each(|entry| {
        view.state.apply(entry);
    });
    (view.selected, view.mode) = (selected.parse().unwrap(), mode);
    let mut terminal =
        Terminal::new(TestBackend::new(80, if workers > 3 { 24 } else { 10 })).unwrap();
    terminal
        .draw(|frame| view.draw(frame, NOW, |_| 3 << 20))
        .unwrap();
    terminal.backend().clone()
}

#[test]
fn top_with_three_agents() {
    insta::assert_snapshot!(top(3, "coder", Mode::List));
}

#[test]
fn top_with_a_thousand_agents() {
    insta::assert_snapshot!(top(1000, "worker-700", Mode::Kill));
}

#[test]
fn top_showing_a_transcript() {
    insta::assert_snapshot!(top(
        3,
        "coder",
        Mode::Transcript {
            text: vec!["a long line ".repeat(9); 9],
            up: usize::MAX
        }
    ));
}

#[test]
fn chat_with_a_reply_under_way() {
    let mut scene = Scene::new(&Name::lead(), State::default());
    let reply = [
        "Two files ",
        "are\u{1b}]0;x\u{7} sound.\nThe third is not, and here at some length is why it is not sound at all.",
    ];
    let news = story(6)
        .into_iter()
        .map(|entry| Update::Entry(entry.into()))
        .chain(reply.map(|text| Update::Text(text.into())));
    let lasting: Vec<_> = news.flat_map(|news| scene.hear(news, 60)).collect();
    let lines = lasting
        .into_iter()
        .chain(scene.live(60, 3, NOW))
        .map(|line| format!("{line:?}\n"));
    insta::assert_snapshot!(lines.collect::<String>() + &scene.prompt());
}

#[test]
fn a_paste_is_one_line_and_history_comes_back() {
    let (mut editor, key) = (
        Editor::with_history(vec!["earlier".into()]),
        |code: KeyCode| Input::Key(code.into()),
    );
    assert_eq!(editor.take(&Input::Paste("找词\r\nand more".into())), None);
    assert_eq!(editor.view("> ", 40), ("> 找词↵and more".into(), 15));
    editor.take(&key(KeyCode::Up));
    assert_eq!(editor.view("> ", 40).0, "> earlier");
    editor.take(&key(KeyCode::Down));
    assert_eq!(editor.take(&key(KeyCode::Enter)).unwrap(), "找词\nand more");
}
