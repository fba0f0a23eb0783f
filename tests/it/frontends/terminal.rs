//! The chat, the dashboard and `swarm attach`, in tmux.

use super::small_job;
use crate::support::*;

/// A [`Terminal`] shows this once `swarm` has succeeded and has put it back in line mode.
const CLEAN_EXIT: &str = "exit-0 icanon";

/// A terminal of 80 by 24 in which `swarm` runs, on a tmux server of the scene's own.
struct Terminal<'a> {
    scene: &'a Scene,
}

impl<'a> Terminal<'a> {
    /// Runs `swarm` with `args`, which a shell reads. The terminal stays open after it ends.
    fn open(scene: &'a Scene, args: &str) -> Self {
        let show_exit = "echo exit-$? $(stty -a | grep -o ' icanon')";
        let script = format!("{SWARM} {args}; {show_exit}; sleep 300");

        let terminal = Self { scene };
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", &script]);
        terminal
    }

    /// Runs a tmux command and returns its output.
    ///
    /// A command that fails gives no output, so a test can poll for a session that is yet to come.
    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.scene.program("tmux");
        tmux.arg("-uS").arg(self.scene.path("tmux")).args(args);
        String::from_utf8(tmux.output().unwrap().stdout).unwrap()
    }

    /// Types each text, or presses the key that it names, such as `Enter` or `C-c`.
    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    /// Waits until the screen shows `text`.
    #[track_caller]
    fn wait_for_text(&self, text: &str) {
        wait_for(text, || {
            self.tmux(&["capture-pane", "-p", "-J"]).contains(text)
        });
    }

    fn title(&self) -> String {
        self.tmux(&["display", "-p", "#T"])
    }
}

#[test]
fn a_chat_asks_interrupts_and_restores_the_terminal() {
    let scene = small_job();
    scene.write_file(".mcp.json", r#"{"mcpServers": {}}"#);

    let chat = Terminal::open(&scene, "start --permission-mode ask");
    chat.wait_for_text("trust it?");
    chat.press(&["y", "Enter"]);
    chat.wait_for_text("\n>");

    chat.press(&["[[lead]] 找词", "Enter"]);
    chat.wait_for_text("Approve for w?");
    chat.press(&["y", "Enter"]);
    chat.wait_for_text("done");
    assert!(scene.exists("made"));
    assert_lacks(&chat.title(), &["hijacked"]);

    // The prompt is sent again from the history, and Ctrl-C stops only that task.
    chat.press(&["Up", "Up", "Enter"]);
    chat.wait_for_text("waiting for the model");
    chat.press(&["C-c"]);
    chat.wait_for_text("stopped by user");
    chat.press(&["/cost", "Enter"]);
    chat.wait_for_text("1 completed, 1 killed");

    chat.press(&["/exit", "Enter"]);
    chat.wait_for_text(CLEAN_EXIT);

    // The trust that was given in the chat is remembered.
    assert_lacks(&scene.run_ok(&["doctor"]), &["--trust"]);
}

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
