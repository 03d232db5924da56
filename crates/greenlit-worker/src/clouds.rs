//! The credentials of Amazon Bedrock and Google Vertex, which several agents can use.

use greenlit_core::text;
use greenlit_sandbox::Variables;

use crate::credential::{Printed, Source};
use crate::setup::Setup;
use crate::{Unavailable, own_files};

pub(crate) fn aws_region(variables: &Variables) -> &str {
    variables
        .get("AWS_REGION")
        .or(variables.get("AWS_DEFAULT_REGION"))
        .unwrap_or("us-east-1")
}

/// A profile's keys come from the AWS CLI, so that the agent sees no other profile, and single sign-on works.
pub(crate) fn bedrock(
    setup: &mut Setup,
    variables: &Variables,
    profile: Option<&str>,
) -> Result<(), Unavailable> {
    let profile = profile.or(variables.get("AWS_PROFILE"));
    setup.pass(variables, &["AWS_REGION", "AWS_DEFAULT_REGION"]);
    let keys = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
    ];
    let with = if setup.pass(variables, &["AWS_BEARER_TOKEN_BEDROCK"]) {
        "your Bedrock key".into()
    } else if variables.get(keys[0]).is_some() && setup.pass(variables, &keys) {
        "your AWS keys, and all that they allow".into()
    } else if variables.which("aws").is_some() {
        let chosen = profile.map(|name| format!(" --profile {}", text::quoted(name)));
        let line = format!(
            "aws configure export-credentials --format env-no-export{}",
            chosen.unwrap_or_default()
        );
        setup
            .sources
            .push(Source::Printed(Printed::Assignments(line)));
        format!(
            "the keys of your AWS profile `{}`, and all that they allow",
            profile.unwrap_or("default")
        )
    } else {
        let remedy = "set AWS_BEARER_TOKEN_BEDROCK or your AWS keys, or install the AWS CLI to use a profile";
        return Err(Unavailable::new(
            "the agent is set up for Bedrock, and there is no credential for that",
            remedy,
        ));
    };
    setup.words.push(format!("Amazon Bedrock, with {with}"));
    Ok(())
}

pub(crate) fn vertex(setup: &mut Setup, variables: &Variables) -> Result<(), Unavailable> {
    const VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
    let usual = own_files::folder(variables, "CLOUDSDK_CONFIG", ".config/gcloud")
        .join("application_default_credentials.json");
    let Ok(file) = variables
        .get(VARIABLE)
        .map_or(usual, Into::into)
        .canonicalize()
    else {
        let remedy = format!("run `gcloud auth application-default login`, or set {VARIABLE}");
        return Err(Unavailable::new(
            "the agent is set up for Vertex, and there is no credential for that",
            remedy,
        ));
    };
    setup.guard(&own_files::json(&file)?);
    setup.set(VARIABLE, &file.to_string_lossy());
    setup.words.push(format!(
        "Google Vertex, with {} and all that it allows",
        file.display()
    ));
    setup.readable.push(file);
    Ok(())
}

pub(crate) fn vertex_servers(region: Option<&str>) -> Vec<String> {
    let regional = region.iter().flat_map(|region| {
        [
            format!("{region}-aiplatform"),
            format!("aiplatform.{region}.rep"),
        ]
    });
    let names = ["aiplatform", "oauth2", "sts"]
        .map(str::to_owned)
        .into_iter()
        .chain(regional);
    names
        .map(|name| format!("https://{name}.googleapis.com"))
        .collect()
}
