//! A JSON-RPC client on a command's standard input and output.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub struct Peer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// All that it has said.
    pub heard: Vec<Value>,
    asked: u64,
}

impl Peer {
    pub fn start(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            lines: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
            heard: Vec::new(),
            asked: 1000,
        }
    }

    pub fn tell(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.asked += 1;
        self.tell(json!({"id": self.asked, "method": method, "params": params}));
        self.asked
    }

    pub fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            self.heard
                .push(serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap());
            if let Some(message) = self.heard.last().filter(|message| is_it(message)) {
                return message.clone();
            }
        }
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.until(|message| message["id"] == id)["result"].take()
    }

    pub fn leave(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}
