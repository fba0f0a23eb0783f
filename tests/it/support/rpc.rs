//! A JSON-RPC client on a command's standard input and output.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::text::parse_json;

/// The client's ids start here, far from those of the server's own requests.
const FIRST_REQUEST_ID: u64 = 1001;

/// Plays the editor for `swarm acp`, or the calling agent for `swarm mcp`.
///
/// The client reads only while a method waits for a message, and keeps all that it reads. It never
/// answers the server by itself: a test does that with [`RpcClient::send`].
pub struct RpcClient {
    /// Every message that has been read from the server, in order.
    pub received: Vec<Value>,
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    next_id: u64,
}

impl RpcClient {
    /// Starts `command` as the server.
    pub fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let stdout = server.stdout.take().unwrap();
        Self {
            received: Vec::new(),
            server,
            lines: BufReader::new(stdout).lines(),
            next_id: FIRST_REQUEST_ID,
        }
    }

    /// Sends any message, such as a notification or a response, and adds its `jsonrpc` field.
    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        let stdin = self.server.stdin.as_mut().unwrap();
        writeln!(stdin, "{message}").unwrap();
    }

    /// Sends a request, waits for its response, and returns the result.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin_request(method, params);
        self.wait_for_result(id)
    }

    /// Sends a request without waiting, and returns its id.
    pub fn begin_request(&mut self, method: &str, params: Value) -> u64 {
        let id = self.next_id;
        self.next_id += 1;
        self.send(json!({"id": id, "method": method, "params": params}));
        id
    }

    /// Waits for the response to a request. Returns its result, or `Null` if it is an error.
    pub fn wait_for_result(&mut self, id: u64) -> Value {
        let mut response = self.read_until(|message| message["id"] == id);
        response["result"].take()
    }

    /// Reads messages up to the first that is wanted, and returns that one.
    pub fn read_until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = self.lines.next().expect("the server closed its output");
            let message = parse_json(&line.unwrap());
            self.received.push(message.clone());
            if is_wanted(&message) {
                return message;
            }
        }
    }

    /// Closes the server's input, waits for it to end, and returns its exit code.
    pub fn close(mut self) -> Option<i32> {
        // `Child::wait` closes the input before it waits.
        self.server.wait().unwrap().code()
    }
}
