//! `file`: a file exists, matches a pattern, or is valid against a JSON Schema. An earlier stage
//! may have made it.

use std::io::Read;
use std::path::Path;

use greenlit_core::job::{FileRules, Kind, Schema, Stage, schema_errors};
use greenlit_git::Workspace;
use serde_json::Value;

use crate::grade::{Grade, Red};
use crate::{Result, Tree};

const LARGEST: u64 = 64 << 20;

pub async fn grade(rules: &FileRules, workspace: &Workspace, baseline: &Tree) -> Result<Grade> {
    let red = |why: &str, lines: &str| {
        Ok(Err(Red::plain(
            format!("{} {why}", rules.path),
            lines.lines().map(str::to_owned).collect(),
        )))
    };
    let Some(file) = workspace.open_file(Path::new(&rules.path)) else {
        return red("does not exist, or is not a plain file", "");
    };
    if rules.pattern.is_none() && rules.schema.is_none() {
        return Ok(Ok(format!("{} exists", rules.path)));
    }
    let mut bytes = Vec::new();
    if file.take(LARGEST + 1).read_to_end(&mut bytes).is_err() || bytes.len() as u64 > LARGEST {
        return red("is over 64 MiB, or cannot be read", "");
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
    if let Some(pattern) = rules.pattern.as_ref().filter(|pattern| {
        !pattern.is_match(&text) && !text.lines().any(|line| pattern.is_match(line))
    }) {
        return red(&format!("does not match `{pattern}`"), "");
    }
    if let Some(schema) = &rules.schema {
        let value = match serde_json::from_str(&text) {
            Ok(value) => value,
            Err(error) => return red("is not JSON", &error.to_string()),
        };
        if let Ok(Some(why)) | Err(why) = load(schema, workspace, baseline)
            .await?
            .and_then(|schema| schema_errors(&schema, &value))
        {
            return red("is not valid against its schema", &why);
        }
    }
    Ok(Ok(format!("{} is as required", rules.path)))
}

async fn load(
    schema: &Schema,
    workspace: &Workspace,
    baseline: &Tree,
) -> Result<std::result::Result<Value, String>> {
    Ok(match schema {
        Schema::Inline(schema) => Ok(schema.clone()),
        Schema::File(path) => match workspace.read_one(&baseline.files, Path::new(path)).await? {
            Some(bytes) => serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
                .map_err(|error| format!("{path} is not JSON: {error}")),
            None => Err(format!("{path} is not committed")),
        },
    })
}

/// Why no file could ever pass this stage.
pub async fn schema_fault(
    stage: &Stage,
    workspace: &Workspace,
    baseline: &Tree,
) -> Result<Option<String>> {
    let Kind::File(FileRules {
        schema: Some(schema),
        ..
    }) = &stage.kind
    else {
        return Ok(None);
    };
    let usable = load(schema, workspace, baseline)
        .await?
        .and_then(|schema| schema_errors(&schema, &Value::Null));
    Ok(usable
        .err()
        .map(|why| format!("has no usable schema: {why}")))
}
