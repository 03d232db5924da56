//! A running `greenlit serve`, and a client that sends it exactly the headers that a test names.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use crate::{Running, World, text, wait_until};

pub struct Panel {
    pub serving: Running,
    /// The link that signs a browser in.
    pub url: String,
    /// With its port.
    pub host: String,
    pub token: String,
}

pub struct Answer {
    pub status: u16,
    headers: Vec<(String, String)>,
    body: BufReader<TcpStream>,
}

impl Panel {
    #[track_caller]
    pub fn start(world: &World) -> Self {
        Self::start_with(world, &[])
    }

    #[track_caller]
    pub fn start_with(world: &World, args: &[&str]) -> Self {
        let mut serving = world.start(&[&["serve", "--port", "0"], args].concat());
        let mut address = Value::Null;
        wait_until("the panel is up", || {
            address = world.greenlit(&["panel", "--json"]).json();
            address["url"].is_string() || serving.has_ended()
        });
        assert!(address["url"].is_string(), "{}", serving.wait().all());
        let host = text(&address["origin"])
            .trim_start_matches("http://")
            .to_owned();
        Self {
            serving,
            url: text(&address["url"]).into(),
            host,
            token: text(&address["token"]).into(),
        }
    }

    /// With no token, unless `headers` have one. HTTP/1.0, so that the body comes as it is.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let host = headers
            .iter()
            .all(|(name, _)| *name != "host")
            .then_some(("host", &*self.host));
        let lines: String = headers
            .iter()
            .chain(&host)
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_mins(4)))
            .unwrap();
        // A body that is too large is refused before it has all been sent.
        _ = stream.write_all(
            format!(
                "{method} {path} HTTP/1.0\r\n{lines}content-length: {}\r\n\r\n{body}",
                body.len()
            )
            .as_bytes(),
        );
        let mut body = BufReader::new(stream);
        let mut head = body
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty());
        let status = head
            .next()
            .unwrap()
            .split(' ')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        let headers = head
            .map(|line| {
                line.split_once(": ")
                    .map(|(name, value)| (name.into(), value.into()))
                    .unwrap()
            })
            .collect();
        Answer {
            status,
            headers,
            body,
        }
    }

    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        self.send(
            method,
            path,
            &[
                &[("authorization", &*format!("Bearer {}", self.token))],
                headers,
            ]
            .concat(),
            body,
        )
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", &format!("/api{path}"), &[], "").is(200)
    }

    /// With `version` as its `If-Match`.
    pub fn post(&self, path: &str, version: &str, body: Value) -> Answer {
        self.call(
            "POST",
            &format!("/api{path}"),
            &[("if-match", version)],
            &body.to_string(),
        )
    }

    /// Gives what `path` has once it is so.
    #[track_caller]
    pub fn until(&self, path: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        let mut now = Value::Null;
        wait_until(&format!("{path} is as expected"), || {
            now = self.get(path);
            is_so(&now)
        });
        now
    }

    /// The route of the repository that it was started in.
    #[track_caller]
    pub fn repo(&self) -> String {
        format!("/repos/{}", text(&self.get("/repos")["items"][0]["id"]))
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .iter()
            .find(|(known, _)| known == name)
            .map_or("", |(_, value)| value)
    }

    pub fn text(mut self) -> String {
        let mut text = String::new();
        _ = self.body.read_to_string(&mut text);
        text
    }

    /// The JSON of an answer that must have this status.
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        let found = self.status;
        let text = self.text();
        assert_eq!(found, status, "{text}");
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    /// The id and the data of a stream's next event.
    pub fn event(&mut self) -> (String, Value) {
        let mut id = String::new();
        let mut data = None;
        for line in self.body.by_ref().lines().map(Result::unwrap) {
            match line.split_once(": ") {
                Some(("id", value)) => id = value.into(),
                Some(("data", value)) => data = Some(serde_json::from_str(value).unwrap()),
                _ if line.is_empty() && data.is_some() => break,
                _ => {}
            }
        }
        (id, data.expect("the stream has ended"))
    }
}
