//! One conversation with the model. It only ever grows at its end, so that a provider's cache
//! holds, until it is compacted.

use std::collections::HashSet;

use genai::chat::{
    CacheControl, ChatMessage, ChatRequest, ChatRole, ContentPart, MessageContent, Tool, ToolCall,
    ToolResponse,
};
use greenlit_core::ids::Digest;
use greenlit_core::money::Tokens;
use greenlit_core::text;
use serde_json::json;

use super::catalogue;
use super::verbs::Answer;

/// What a provider adds to a request by itself: a chat template, and its instructions on tools.
const OVERHEAD: u64 = 2000;
/// Anthropic looks this many blocks back from a marker for what it has cached.
const LOOKBACK: usize = 20;
const BYTES_PER_TOKEN: u64 = 3;

pub struct Conversation {
    tools: Vec<Tool>,
    /// The system's message, the prompt, and then the rounds.
    messages: Vec<ChatMessage>,
    /// How many tokens the provider counted for the first so many messages, and in its reply to
    /// them.
    counted: Option<(u64, usize)>,
    /// A short account of every round, for when the rounds themselves have to go.
    diary: Vec<String>,
    /// What the model has not seen yet.
    unread: Vec<String>,
    /// What it was last told, apart from answers to its calls.
    told: String,
    seen: HashSet<Digest>,
}

fn bytes_of(value: &impl serde::Serialize) -> u64 {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len() as u64)
}

impl Conversation {
    pub fn new(system: String, prompt: String, tools: Vec<Tool>) -> Self {
        let messages = vec![ChatMessage::system(system), ChatMessage::user(prompt)];
        Self {
            tools,
            messages,
            counted: None,
            diary: Vec::new(),
            unread: Vec::new(),
            told: String::new(),
            seen: HashSet::new(),
        }
    }

    /// With `marked`, the system's message (which follows the tools), the prompt and the newest
    /// message end a cached prefix.
    pub fn request(&self, marked: bool) -> ChatRequest {
        let mut messages = self.messages.clone();
        let reply = messages
            .iter()
            .rposition(|message| message.role == ChatRole::Assistant)
            .unwrap_or(1);
        let added: usize = messages[reply..]
            .iter()
            .map(|message| message.content.len())
            .sum();
        let far_behind = (added >= LOOKBACK).then(|| reply - 1);
        for index in [0, 1, messages.len() - 1]
            .into_iter()
            .chain(far_behind)
            .filter(|_| marked)
        {
            messages[index].options = Some(CacheControl::Ephemeral.into());
        }
        let request = ChatRequest::new(messages);
        if self.tools.is_empty() {
            request
        } else {
            request.with_tools(self.tools.clone())
        }
    }

    /// Tokens that the provider has counted, and bytes that it has not.
    fn size(&self) -> (u64, u64) {
        match self.counted {
            Some((tokens, messages)) => (tokens, bytes_of(&&self.messages[messages..])),
            None => (0, bytes_of(&self.messages) + bytes_of(&self.tools)),
        }
    }

    /// No token is shorter than a byte.
    pub fn most_tokens(&self) -> u64 {
        self.size().0 + self.size().1 + OVERHEAD
    }

    pub fn likely_tokens(&self) -> u64 {
        self.size().0 + self.size().1 / BYTES_PER_TOKEN
    }

    pub fn unread(&self) -> &[String] {
        &self.unread
    }

    pub fn tell(&mut self, text: &str) {
        self.messages.push(ChatMessage::user(text));
        text.clone_into(&mut self.told);
    }

    /// Providers refuse an empty message, and arguments that are not an object.
    pub fn hear(&mut self, content: MessageContent, tokens: Option<Tokens>) {
        if let Some(Tokens {
            input,
            output,
            cache_read,
            cache_write,
        }) = tokens
        {
            // Reasoning that is not shown is counted again as input.
            self.counted = Some((
                input + output + cache_read + cache_write,
                self.messages.len(),
            ));
        }
        self.diary.extend(
            content
                .joined_texts()
                .map(|said| format!("You said: {}", text::one_line(&said, 600))),
        );
        let mut parts = content.into_parts();
        parts.retain(|part| !matches!(part, ContentPart::Text(text) if text.trim().is_empty()));
        for part in &mut parts {
            if let ContentPart::ToolCall(call) = part
                && !call.fn_arguments.is_object()
            {
                call.fn_arguments = json!({});
            }
        }
        if parts
            .iter()
            .any(|part| matches!(part, ContentPart::Text(_) | ContentPart::ToolCall(_)))
        {
            self.messages
                .push(ChatMessage::assistant(MessageContent::from_parts(parts)));
        }
        self.unread.clear();
    }

    /// Says whether any call or its answer was new.
    pub fn answer(&mut self, calls: &[ToolCall], answers: Vec<Answer>) -> bool {
        let mut responses = Vec::new();
        let mut is_new = false;
        for (call, answer) in calls.iter().zip(answers) {
            let is_first = self.seen.insert(Digest::of(format!(
                "{} {} {answer:?}",
                call.fn_name, call.fn_arguments
            )));
            let text = match answer {
                Ok(text) => text,
                Err(why) if is_first => format!("Refused: {why}."),
                Err(why) => format!(
                    "Refused: {why}. You made this very call before, and it was refused then too. Do something different."
                ),
            };
            let title = text::one_line(&catalogue::title(&call.fn_name, &call.fn_arguments), 200);
            self.diary
                .push(format!("{title} -> {}", text::one_line(&text, 120)));
            self.unread
                .push(format!("The answer to `{title}`:\n{text}"));
            responses.push(ToolResponse::from_tool_call(call, text));
            is_new |= is_first;
        }
        self.messages
            .push(ChatMessage::tool(MessageContent::from_tool_responses(
                responses,
            )));
        is_new
    }

    /// Puts one message in the place of every round. It costs no call, and no reasoning is left
    /// whose context has been edited. Says whether that made it shorter.
    pub fn compact(&mut self, context: u64) -> bool {
        let quarter = context as usize / 4;
        let mut used = 0;
        let fits = |entry: &&String| {
            used += entry.len() + 1;
            used <= quarter
        };
        let kept = self.diary.iter().rev().take_while(fits).count();
        let diary = self.diary[self.diary.len() - kept..].join("\n");
        let unread = text::clip(&self.unread.join("\n\n"), 2 * quarter);
        let summary = ChatMessage::user(format!(
            "The conversation grew too long, and was cut down to this account of your latest work. Your edits are in the \
             files; read again whatever you need.\n\n{diary}\n\n{}\n\n{unread}",
            text::clip(&self.told, quarter)
        ));
        let is_shorter = bytes_of(&[&summary]) < bytes_of(&&self.messages[2..]);
        if is_shorter {
            self.messages.splice(2.., [summary]);
            self.counted = None;
            self.seen.clear();
        }
        is_shorter
    }
}
