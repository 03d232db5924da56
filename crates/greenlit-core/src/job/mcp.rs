//! An MCP server, and those of its tools that the built-in agent may call.

use super::reader::Field;
use crate::ids::JobName;

pub(super) const KEYS: &[&str] = &["name", "cmd", "tools", "effects", "recorded", "env"];
/// OpenAI takes no longer name for a tool.
const LONGEST_NAME: usize = 64;

#[derive(Clone, Debug)]
pub struct McpServer {
    pub name: JobName,
    /// A shell line that serves on stdin and stdout.
    pub cmd: String,
    pub tools: Vec<String>,
    /// The tools that change something outside. Each call waits for a person.
    pub effects: Vec<String>,
    /// The tools whose results go into the job's `record`.
    pub recorded: Vec<String>,
    /// Variables that it gets, and that the worker and the stages do not.
    pub env: Vec<String>,
}

impl McpServer {
    /// A tool's name as the model has it.
    pub fn alias(&self, tool: &str) -> String {
        format!(
            "{}__{}",
            self.name,
            tool.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
        )
    }
}

/// `earlier` holds the names and aliases that are taken, and gains this server's.
pub(super) fn read(field: Field<'_>, earlier: &mut Vec<String>) -> Option<McpServer> {
    let table = field.table(KEYS)?;
    let name = table
        .required("name")
        .and_then(|name| name.parsed(str::parse::<JobName>));
    let cmd = table.required("cmd").and_then(Field::text);
    let tools = table
        .required("tools")
        .and_then(|tools| tools.filled_list(Field::text))?;
    let granted = |field: Field<'_>| match field.text()? {
        tool if tools.contains(&tool) => Some(tool),
        tool => field.refuse(format!("`{tool}` is not among this server's `tools`")),
    };
    // To leave this out by mistake would let a purchase go ahead unasked, so it has no default.
    let effects = table
        .required("effects")
        .and_then(|effects| effects.list(granted));
    let recorded = table
        .get("recorded")
        .map_or(Some(tools.clone()), |recorded| recorded.list(granted));
    let env = table.list("env", |name| name.parsed(super::validate::variable));
    let server = McpServer {
        env,
        name: name?,
        cmd: cmd?,
        effects: effects?,
        recorded: recorded?,
        tools,
    };
    for name in server
        .tools
        .iter()
        .map(|tool| server.alias(tool))
        .chain([server.name.to_string()])
    {
        if name.len() > LONGEST_NAME {
            return field.refuse(format!(
                "`{name}` is over {LONGEST_NAME} characters; give the server a shorter name"
            ));
        } else if earlier.contains(&name) {
            return field.refuse(format!("`{name}` is given twice"));
        }
        earlier.push(name);
    }
    Some(server)
}
