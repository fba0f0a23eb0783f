//! A terminal for the tests to type in.

use crate::support::*;

/// A [`Terminal`] shows this once `swarm` has succeeded and has put it back in line mode.
pub const CLEAN_EXIT: &str = "exit-0 icanon";

/// A terminal of 80 by 24 in which `swarm` runs, on a tmux server of the scene's own.
pub struct Terminal<'a> {
    scene: &'a Scene,
}

impl<'a> Terminal<'a> {
    /// Runs `swarm` with `args`, which a shell reads. The terminal stays open after it ends.
    pub fn open(scene: &'a Scene, args: &str) -> Self {
        let show_exit = "echo exit-$? $(stty -a | grep -o ' icanon')";
        Self::running(scene, &format!("{SWARM} {args}; {show_exit}; sleep 300"))
    }

    /// Runs any script of the shell.
    pub fn running(scene: &'a Scene, script: &str) -> Self {
        let terminal = Self { scene };
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", script]);
        terminal
    }

    /// Runs a tmux command and returns its output.
    ///
    /// A command that fails gives no output, so a test can poll for a session that is yet to come.
    pub fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.scene.program("tmux");
        tmux.arg("-uS").arg(self.scene.path("tmux")).args(args);
        String::from_utf8(tmux.output().unwrap().stdout).unwrap()
    }

    /// Types each text, or presses the key that it names, such as `Enter` or `C-c`.
    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    /// Waits until the screen shows `text`.
    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        wait_for(text, || self.text().contains(text));
    }

    /// Types a line, and enters it.
    pub fn enter(&self, line: &str) {
        self.press(&["-l", line]);
        self.press(&["Enter"]);
    }

    /// Opens a chat, and waits until it listens.
    pub fn chat(scene: &'a Scene, flags: &str) -> Self {
        let chat = Self::open(scene, &format!("start {flags}"));
        chat.wait_for_text("\n>");
        chat
    }

    /// Waits until the lead's turn is over, and so is any command of the chat's.
    pub fn wait_until_idle(&self) {
        wait_for("an idle chat", || Self::shows_idle_chat(&self.text()));
    }

    /// A command's output is shown before it has ended, and until then the chat refuses another.
    pub fn shows_idle_chat(screen: &str) -> bool {
        screen.contains(" · /help") && !screen.contains("; Esc ends it")
    }

    /// All that is on the screen and in its history.
    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    pub fn title(&self) -> String {
        self.tmux(&["display", "-p", "#T"])
    }
}
