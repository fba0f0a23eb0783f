//! The dashboard and `swarm attach`, in tmux.

use super::small_job;
use super::terminal::{CLEAN_EXIT, Terminal};
use crate::support::*;

#[test]
fn the_dashboard_approves_reads_sends_and_kills() {
    let scene = small_job();
    scene.start_with_worker(&["--permission-mode", "ask", "--agent", "mate"]);
    let dashboard = Terminal::open(&scene, "top");

    // The first `a` shows the question, and the second approves.
    dashboard.wait_for_text("1 to approve");
    dashboard.press(&["a"]);
    dashboard.wait_for_text("Asks to run: Bash touch made");
    dashboard.press(&["a"]);
    dashboard.wait_for_text("completed");

    // Enter opens the transcript, and `q` closes it.
    dashboard.press(&["Enter"]);
    dashboard.wait_for_text("-> Bash");
    dashboard.press(&["q"]);

    dashboard.press(&["Up", "x"]);
    dashboard.wait_for_text("Kill mate");
    dashboard.press(&["y"]);
    dashboard.wait_for_text("stopped by user");

    dashboard.press(&["s", "hello", "Enter"]);
    dashboard.wait_for_text("queued");

    dashboard.press(&["q"]);
    dashboard.wait_for_text(CLEAN_EXIT);
    assert_eq!(scene.mailbox("mate")[0]["text"], "hello");
}

#[test]
fn a_kill_in_a_team_that_is_down_leaves_no_warning_on_the_dashboard() {
    let scene = small_job();
    // The rule matches nothing, and so each start warns of it.
    scene.start_detached(&["--agent", "mate", "--deny", "Bash(command:ls)"]);
    scene.run_ok(&["stop"]);
    let dashboard = Terminal::open(&scene, "top");
    dashboard.wait_for_text("mate");

    dashboard.press(&["Down", "x"]);
    dashboard.wait_for_text("Kill mate");
    dashboard.press(&["y"]);

    dashboard.wait_for_text("stopped by user");
    assert_lacks(&dashboard.text(), &["swarm: warning"]);
}

#[test]
fn attach_opens_a_pane_for_each_agent() {
    let scene = small_job();
    scene.run_ok(&["start", "[[lead]]"]);

    let terminal = Terminal::open(&scene, "attach < /dev/null");

    wait_for("the panes", || {
        let titles = terminal.tmux(&["list-panes", "-t", "swarm-t", "-F", "#T"]);
        titles == "lead\nw\n"
    });
    wait_for("the transcript", || {
        let screen = terminal.tmux(&["capture-pane", "-p", "-t", "swarm-t"]);
        screen.contains("touch made")
    });
}
