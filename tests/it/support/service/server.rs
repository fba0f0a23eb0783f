//! The service's side of HTTP: a thread for each connection, and one request on each.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::call::Call;
use super::reply::{Reply, refuse};
use super::{ServiceState, anthropic};

/// The service asks for so short a pause after a refusal that retries do not slow the tests.
const RETRY_AFTER_MS: u32 = 20;

/// Serves each connection on a thread of its own, so that a held reply delays no other.
pub(super) fn accept_forever(listener: &TcpListener, state: &Arc<Mutex<ServiceState>>) {
    // Tests kill clients at any moment, so a connection that breaks is no fault, here or later.
    for stream in listener.incoming().flatten() {
        let state = Arc::clone(state);
        thread::spawn(move || serve(stream, &state));
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<ServiceState>) -> io::Result<()> {
    let mut call = read_request(&stream)?;
    let mut validity = Ok(());
    if call.path == anthropic::PATH {
        anthropic::read_conversation(&mut call);
        validity = anthropic::validate(&call.body);
    }

    let reply = state.lock().unwrap().record(&mut call, validity);
    if let Some(gate) = &reply.gate {
        gate.wait_until_open();
    }
    if reply.error_status.is_none() {
        state.lock().unwrap().bill(&call, &reply);
    }

    let head = response_head(&reply);
    let body = response_body(&call, &reply);
    let response = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}");
    stream.write_all(response.as_bytes())
}

impl ServiceState {
    /// Numbers and records a call, and chooses its reply.
    fn record(&mut self, call: &mut Call, validity: Result<(), &str>) -> Reply {
        call.index = self.calls.len();
        call.in_flight = self.in_flight;
        self.calls.push(call.clone());

        if let Err(violation) = validity {
            self.violations.push(violation.to_owned());
            return refuse(400, violation);
        }

        let reply = (self.responder)(call);
        if reply.error_status.is_none() {
            self.in_flight += 1;
        }
        reply
    }

    /// Counts a call as answered. Like a real service, this bills it even if the client has gone.
    fn bill(&mut self, call: &Call, reply: &Reply) {
        self.in_flight -= 1;
        self.billed_tokens += call.input_tokens() + reply.output_tokens;
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Call> {
    let mut reader = BufReader::new(stream);

    let mut request_line = String::new();
    reader.read_line(&mut request_line)?;
    let Some(path) = request_line.split(' ').nth(1) else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };

    let headers = read_headers(&mut reader)?;
    let length = match headers.get("content-length") {
        Some(length) => length.parse().unwrap(),
        None => 0,
    };
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;

    Ok(Call {
        path: path.to_owned(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or(Value::Null),
        body_bytes: length as u64,
        ..Call::default()
    })
}

fn read_headers(reader: &mut impl BufRead) -> io::Result<BTreeMap<String, String>> {
    let mut headers = BTreeMap::new();
    for line in reader.lines() {
        let line = line?;
        if line.is_empty() {
            break;
        }
        if let Some((name, value)) = line.split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
    }
    Ok(headers)
}

fn response_head(reply: &Reply) -> String {
    if let Some(head) = &reply.raw_head {
        return head.clone();
    }
    let status = reply.error_status.unwrap_or(200);
    format!("{status} X\r\nretry-after-ms: {RETRY_AFTER_MS}")
}

fn response_body(call: &Call, reply: &Reply) -> String {
    if reply.error_status.is_some() {
        return json!({"error": {"message": reply.text}}).to_string();
    }
    match &reply.raw_body {
        Some(body) => body.clone(),
        None => anthropic::event_stream(call, reply),
    }
}
