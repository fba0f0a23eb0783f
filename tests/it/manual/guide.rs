//! Follows `docs/guide.md` in a terminal, as its reader does.
//!
//! In the guide's `console` blocks, a line after `$ ` is typed into the shell, and one after `> `
//! into the chat. Each other line must be part of what the line before it brings to the screen.

use std::fs;
use std::path::Path;

use crate::frontends::terminal::Terminal;
use crate::support::*;

/// The shell's prompt has the exit status of the last command.
const SHELL: &str = "PS1='[status $?] ' bash --norc";

/// The line that makes a scripted agent wait for the reader.
const DELAY: &str = "delay: 45s\n    ";

struct Step<'a> {
    line: &'a str,
    expected: Vec<&'a str>,
}

fn steps_of(guide: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = Vec::new();
    for block in guide.split("```console\n").skip(1) {
        for line in block.lines().take_while(|line| *line != "```") {
            if line.starts_with("$ ") || line.starts_with("> ") {
                let expected = Vec::new();
                steps.push(Step { line, expected });
            } else {
                steps.last_mut().unwrap().expected.push(line.trim());
            }
        }
    }
    steps
}

/// A clone's examples in the workspace, and a reader who has `swarm` and has set up git.
///
/// No agent can end while the file `hold` exists, which takes the place of the script's delay.
fn readers_machine() -> Scene {
    let mut scene = Scene::unscripted();
    let copy = format!("cp -r '{}' .", project_path("examples").display());
    let copying = scene.launch_command(&mut scene.shell(&copy));
    copying.finish(EXIT_OK);
    scene.replace_in_file("examples/guide.yaml", DELAY, "");

    let programs = Path::new(SWARM).parent().unwrap().display();
    scene.set_env("PATH", format!("{programs}:{}", scene.env["PATH"]));
    scene.set_env("LANG", "C.UTF-8");
    scene.remove_env("SWARM_TEAM");
    let identity = "[user]\nname = test\nemail = test@example.invalid\n";
    scene.write_file(scene.path("home/.gitconfig"), identity);

    let hold = scene.path("hold");
    let wait = format!("while [ -e {} ]; do sleep 0.05; done", hold.display());
    scene.write_user_config(&format!(
        "[[hooks.SubagentStop]]\nhooks = [{{type = 'command', command = '{wait}'}}]\n"
    ));
    scene
}

/// Types a line, and waits until the shell or the chat is ready again and all is shown.
fn take(terminal: &Terminal, typed: &str, expected: &[&str], ends_in_chat: bool) {
    let times_typed = occurrences(&terminal.text(), typed);
    terminal.enter(typed);

    wait_for(&format!("{typed:?} to show {expected:#?}"), || {
        let screen = terminal.text();
        if occurrences(&screen, typed) == times_typed {
            return false;
        }
        let (_, output) = screen.rsplit_once(typed).unwrap();
        let is_ready = match ends_in_chat {
            true => Terminal::shows_idle_chat(output),
            false => output.contains("[status "),
        };
        if is_ready && !ends_in_chat {
            assert_contains(output, &["[status 0]"]);
            assert_contains(output, expected);
        }
        is_ready && expected.iter().all(|line| output.contains(line))
    });
}

/// The process of the agent that the guide kills, once it has one.
fn victim(scene: &Scene) -> u32 {
    let mut pid = None;
    wait_for("a process for discount", || {
        let rows = parse_json(&scene.run_ok(&["ps", "--team", "till", "--json"]));
        let mut rows = rows.as_array().unwrap().iter();
        pid = rows.find(|row| row["name"] == "discount").unwrap()["pid"].as_u64();
        pid.is_some()
    });
    pid.unwrap() as u32
}

#[test]
fn the_guide_works_as_it_is_written() {
    let guide = fs::read_to_string(project_path("docs/guide.md")).unwrap();
    let steps = steps_of(&guide);
    let scene = readers_machine();
    let terminal = Terminal::running(&scene, SHELL);
    terminal.wait_for_text("[status 0]");

    for (index, step) in steps.iter().enumerate() {
        let next = steps.get(index + 1);
        let ends_in_chat = next.is_some_and(|next| next.line.starts_with('>'));
        match &step.line[2..] {
            typed @ "swarm start --detach" => {
                scene.write_file(scene.path("hold"), "");
                take(&terminal, typed, &step.expected, ends_in_chat);
            }
            "kill -9 PID" => {
                let typed = format!("kill -9 {}", victim(&scene));
                take(&terminal, &typed, &step.expected, ends_in_chat);
                fs::remove_file(scene.path("hold")).unwrap();
            }
            typed => take(&terminal, typed, &step.expected, ends_in_chat),
        }
    }

    assert!(scene.path("home/till/discount.py").exists());
    assert!(scene.path("home/till/receipt.py").exists());
}
