//! A model service on loopback. It speaks Anthropic's API, and refuses what that refuses.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub size: u64,
    /// The first `[[tag]]` that the user wrote.
    pub tag: String,
    /// How many replies the conversation has.
    pub turn: usize,
    /// The user's text and the tool results: all of them, and those since the last reply.
    pub heard: String,
    pub latest: String,
    /// The tool results since the last reply, as `Ok` or `Err`.
    pub results: Vec<Result<String, String>>,
    /// Other calls that are being answered.
    pub in_flight: usize,
    /// How many calls came before.
    pub index: usize,
}

impl Call {
    pub fn tools(&self) -> Vec<&str> {
        list(&self.body["tools"])
            .iter()
            .filter_map(|tool| tool["name"].as_str())
            .collect()
    }
}

#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    fn pass(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |open| !*open));
    }
}

#[derive(Clone, Default)]
pub struct Reply {
    pub text: String,
    pub uses: Vec<(&'static str, Value)>,
    pub refusal: Option<u16>,
    pub stop: Option<&'static str>,
    pub output_tokens: u64,
    /// The stream ends before the reply does.
    pub cut: bool,
    /// Sent as it is, in place of all the above.
    pub raw: Option<String>,
    /// The status and headers, for a reply that is no model's.
    pub head: Option<String>,
    pub gate: Option<Gate>,
}

pub fn say(text: impl Into<String>) -> Reply {
    Reply {
        text: text.into(),
        ..Reply::default()
    }
}

pub fn using(uses: impl IntoIterator<Item = (&'static str, Value)>) -> Reply {
    Reply {
        uses: uses.into_iter().collect(),
        ..Reply::default()
    }
}

pub fn refuse(status: u16, text: &str) -> Reply {
    Reply {
        refusal: Some(status),
        ..say(text)
    }
}

pub fn http(head: impl Into<String>, body: impl ToString) -> Reply {
    Reply {
        head: Some(head.into()),
        raw: Some(body.to_string()),
        ..Reply::default()
    }
}

impl Reply {
    pub fn after(self, gate: &Gate) -> Self {
        Self {
            gate: Some(gate.clone()),
            ..self
        }
    }
}

#[derive(Default)]
struct Books {
    calls: Vec<Call>,
    invalid: Vec<String>,
    in_flight: usize,
    tokens: u64,
}

type Brain = dyn Fn(&Call) -> Reply + Send + Sync;

pub struct Service {
    pub url: String,
    books: Arc<Mutex<Books>>,
}

impl Service {
    pub fn start(brain: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((
            std::env::var("TEST_HOST").as_deref().unwrap_or("127.0.0.1"),
            0,
        ))
        .unwrap();
        let service = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            books: Arc::default(),
        };
        let (books, brain) = (service.books.clone(), Arc::new(brain) as Arc<Brain>);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (books, brain) = (books.clone(), brain.clone());
                std::thread::spawn(move || serve(stream, &books, &*brain));
            }
        });
        service
    }

    pub fn calls(&self) -> Vec<Call> {
        self.books.lock().unwrap().calls.clone()
    }

    pub fn of(&self, tag: &str) -> Vec<Call> {
        self.calls()
            .into_iter()
            .filter(|call| call.tag == tag)
            .collect()
    }

    pub fn last(&self) -> Call {
        self.calls().pop().unwrap_or_default()
    }

    /// All that it has billed.
    pub fn tokens(&self) -> u64 {
        self.books.lock().unwrap().tokens
    }

    pub fn invalid(&self) -> Vec<String> {
        self.books.lock().unwrap().invalid.clone()
    }
}

fn serve(mut stream: TcpStream, books: &Mutex<Books>, brain: &Brain) -> Option<()> {
    let mut call = receive(&stream)?;
    let checked = if call.path == "/v1/messages" {
        understand(&mut call)
    } else {
        Ok(())
    };
    let reply = {
        let mut books = books.lock().unwrap();
        (call.in_flight, call.index) = (books.in_flight, books.calls.len());
        books.invalid.extend(checked.clone().err());
        books.calls.push(call.clone());
        let reply = checked.map_or_else(|why| refuse(400, &why), |()| brain(&call));
        books.in_flight += usize::from(reply.refusal.is_none());
        reply
    };
    let body = match reply.refusal {
        Some(_) => json!({"error": {"message": reply.text}}).to_string(),
        None => {
            reply.gate.iter().for_each(Gate::pass);
            let mut books = books.lock().unwrap();
            (books.in_flight, books.tokens) = (
                books.in_flight - 1,
                books.tokens + call.size / 4 + reply.output_tokens,
            );
            reply.raw.clone().unwrap_or_else(|| events(&call, &reply))
        }
    };
    let head = format!(
        "HTTP/1.1 {} X\r\nconnection: close\r\nretry-after-ms: 20\r\n\r\n",
        reply.refusal.unwrap_or(200)
    );
    let head = reply.head.map_or(head, |own| {
        format!("HTTP/1.1 {own}\r\nconnection: close\r\n\r\n")
    });
    stream.write_all((head + &body).as_bytes()).ok()
}

fn receive(stream: &TcpStream) -> Option<Call> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let headers: BTreeMap<_, _> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(0, |length: &String| length.parse().unwrap())
    ];
    reader.read_exact(&mut body).ok()?;
    let (path, size) = (head.first()?.split(' ').nth(1)?.into(), body.len() as u64);
    Some(Call {
        path,
        headers,
        size,
        body: serde_json::from_slice(&body).unwrap_or_default(),
        ..Call::default()
    })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn understand(call: &mut Call) -> Result<(), String> {
    let need = |holds: bool, why: &str| if holds { Ok(()) } else { Err(why.to_owned()) };
    let (body, mut unanswered) = (call.body.clone(), Vec::new());
    let messages = list(&body["messages"]);
    need(
        messages.last().is_some_and(|last| last["role"] == "user"),
        "the last message must be the user's",
    )?;
    for (index, message) in messages.iter().enumerate() {
        if message["role"] == "assistant" {
            need(unanswered.is_empty(), "a call has no result")?;
            (call.turn, call.latest, call.results) = (call.turn + 1, String::new(), Vec::new());
        }
        for block in list(&message["content"]) {
            let text = block["text"]
                .as_str()
                .or(block["content"].as_str())
                .unwrap_or_default()
                .to_owned();
            match block["type"].as_str().unwrap() {
                "thinking" => need(
                    block["signature"] == signature(&body, index),
                    "thinking is bound to a different conversation",
                )?,
                "tool_use" => unanswered.push(&block["id"]),
                "tool_result" => {
                    need(
                        !unanswered.is_empty() && *unanswered.remove(0) == block["tool_use_id"],
                        "a result has no call",
                    )?;
                    call.results.push(if block["is_error"] == true {
                        Err(text.clone())
                    } else {
                        Ok(text.clone())
                    });
                }
                _ => need(!text.trim().is_empty(), "a text is empty")?,
            }
            if message["role"] == "user" {
                call.latest += &format!("{text}\n");
                call.heard += &format!("{text}\n");
            }
        }
    }
    call.tag = call
        .heard
        .split_once("[[")
        .and_then(|(_, rest)| rest.split_once("]]"))
        .map_or("", |(tag, _)| tag)
        .into();
    need(unanswered.is_empty(), "a call has no result")
}

/// Covers the system prompt, the tools and the messages before, like a real one.
fn signature(body: &Value, messages_before: usize) -> String {
    let blocks = list(&body["messages"])[..messages_before]
        .iter()
        .flat_map(|message| list(&message["content"]));
    let covered = list(&body["system"])
        .iter()
        .chain(list(&body["tools"]))
        .chain(blocks)
        .filter(|block| block["type"] != "thinking");
    let covered: String = covered
        .map(|block| {
            block
                .to_string()
                .replace(r#","cache_control":{"type":"ephemeral"}"#, "")
        })
        .collect();
    BuildHasherDefault::<DefaultHasher>::default()
        .hash_one(covered)
        .to_string()
}

fn events(call: &Call, reply: &Reply) -> String {
    let thinking = json!({"type": "thinking", "thinking": "", "signature": signature(&call.body, list(&call.body["messages"]).len())});
    let uses = reply.uses.iter().enumerate().map(|(n, (name, input))| {
        json!({"type": "tool_use", "id": format!("toolu_{}_{n}", call.index), "name": name, "input": input})
    });
    let blocks = [thinking, json!({"type": "text", "text": reply.text})]
        .into_iter()
        .chain(uses);
    let mut events = vec![
        json!({"type": "message_start", "message": {"usage": {"input_tokens": call.size / 4}}}),
    ];
    events.extend(
        blocks
            .enumerate()
            .map(|(index, block)| json!({"type": "content_block_start", "index": index, "content_block": block})),
    );
    if !reply.cut {
        let (stop, usage) = (
            reply.stop.unwrap_or("end_turn"),
            json!({"output_tokens": reply.output_tokens}),
        );
        events.extend([
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
            json!({"type": "message_stop"}),
        ]);
    }
    events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect()
}
