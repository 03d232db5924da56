//! `export`: writing a bundle.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use greenlit_core::ids::Digest;
use greenlit_core::secrets;
use greenlit_core::secrets::Secrets;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_git::Repo;
use greenlit_runs::{commit_gate, workers};
use greenlit_store::{Owner, Profile, config, database, playbooks};
use greenlit_trust::statement::Statement;
use greenlit_trust::{JobFile, admission, signer};

use crate::bundle::{Bundle, Carried, MANIFEST, Manifest, PLAYBOOK, VERSION, receipt_of};
use crate::pipeline::Pipeline;

const RUNNER: &str = include_str!("run.sh");
const GREENLIT: &str = env!("CARGO_PKG_VERSION");

#[rustfmt::skip]
const USUAL_SECRETS: [&str; 8] = [
    "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY", "CODEX_API_KEY",
    "OPENROUTER_API_KEY", "GITHUB_TOKEN", "GITLAB_TOKEN",
];

/// Each with whether it is executable.
type Files = BTreeMap<PathBuf, (Vec<u8>, bool)>;

/// The job's text is signed, so its hidden folders must be found by the very paths that it gives.
/// Where those lead up, it is put that much further down.
fn with_hidden(file: &JobFile) -> Result<(PathBuf, Files)> {
    let written =
        |index: usize| Path::new(file.job.close[index].hidden_folder().unwrap_or_default());
    let ups = |index| {
        written(index)
            .components()
            .filter(|part| *part == Component::ParentDir)
            .count()
    };
    let depth = file
        .hidden
        .folders()
        .map(|(index, _)| ups(index))
        .max()
        .unwrap_or(0);
    let beside = std::iter::repeat_n("job", depth + 1).collect::<PathBuf>();
    let mut files = Files::new();
    for (index, folder) in file.hidden.folders() {
        let mut place = beside.clone();
        for part in written(index).components() {
            match part {
                Component::Normal(name) => place.push(name),
                Component::ParentDir => _ = place.pop(),
                Component::CurDir => {}
                _ => {
                    return Err(Error::refused(
                        format!("{} is a path of this machine", written(index).display()),
                        "name that folder from the job's own, and sign the job again",
                    ));
                }
            }
        }
        files.extend(folder.files.iter().map(|(path, hidden)| {
            (
                place.join(path),
                (hidden.content.clone(), hidden.executable),
            )
        }));
    }
    let job = beside.join(file.path.file_name().unwrap_or_default());
    files.insert(job.clone(), (fs::read(&file.path).at(&file.path)?, false));
    Ok((job, files))
}

/// What in these bytes must not leave this machine, if anything.
fn private_part(
    profile: &Profile,
    repo: &Repo,
    file: &JobFile,
) -> Result<impl Fn(&[u8]) -> Option<String>> {
    let named = file
        .job
        .variables()
        .map(String::as_str)
        .chain(USUAL_SECRETS)
        .filter_map(|name| Some(secrets::in_variable(name, profile.variables.get(name)?)))
        .flatten();
    let named = named.chain(workers::stored_model(&profile.home)?.api_key);
    let secrets = Secrets::default().with(
        named.chain(
            config::read(&profile.home)?
                .logins
                .into_iter()
                .map(|login| login.secret),
        ),
    );
    let folders = [
        Some(repo.root()),
        Some(profile.home.root()),
        profile.variables.home(),
    ]
    .into_iter()
    .flatten();
    // A home such as /root is a word in many a text.
    let paths: Vec<String> = folders
        .filter(|dir| dir.parent().is_some())
        .map(|dir| {
            format!(
                "{}{}",
                dir.display(),
                if dir.components().count() > 2 {
                    ""
                } else {
                    "/"
                }
            )
        })
        .collect();
    Ok(move |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        let path = paths
            .iter()
            .find(|path| text.contains(*path))
            .map(|path| format!("the path {path}"));
        path.or_else(|| (secrets.redact(&text) != text).then(|| "a secret".into()))
    })
}

/// The folder must be new or empty. Gives the bundle as another machine would read it, and the
/// pipeline's file.
pub async fn export(
    owner: Owner<'_>,
    repo: &Repo,
    file: &JobFile,
    dir: &Path,
    key: Option<&Path>,
    pipeline: Option<Pipeline>,
) -> Result<(Bundle, Option<PathBuf>)> {
    let profile = owner.profile();
    admission::admit(&profile.home, repo, file).await?;
    let dir = &std::path::absolute(dir).at(dir)?;
    if dir.exists() && fs::read_dir(dir).at(dir)?.next().is_some() {
        return Err(Error::refused(
            format!("{} is not empty", dir.display()),
            "name a new folder",
        ));
    }
    let parent = profile.home.made(dir.parent().unwrap_or(dir).to_owned())?;
    let name = dir.file_name().unwrap_or_default();
    let inside = commit_gate::inside(repo.root(), &parent).map(|inner| inner.join(name));
    if inside.is_some() && file.hidden.folders().next().is_some() {
        return Err(Error::refused(
            "the job has hidden files, and inside the repository they would not stay so",
            "name a folder outside it",
        ));
    }
    let (job, mut files) = with_hidden(file)?;
    let private = private_part(profile, repo, file)?;
    if let Some((path, what)) = files
        .iter()
        .find_map(|(path, (bytes, _))| Some((path.file_name()?.display(), private(bytes)?)))
    {
        return Err(Error::refused(
            format!("{path} holds {what}, and a bundle may not"),
            "take it out, and sign the job again; `~/` stands for any home",
        ));
    }
    let mut entries = Vec::new();
    for mut entry in
        playbooks::live_entries(&database::of_repo(&profile.home, repo)?, &file.job.name)?
    {
        entry
            .taught_by
            .retain(|run| profile.home.receipt(run).exists());
        let receipt = entry
            .taught_by
            .first()
            .and_then(|run| fs::read(profile.home.receipt(run)).ok());
        let claim = receipt.as_ref().and_then(|bytes| {
            serde_json::to_vec(&greenlit_trust::envelope::open(bytes).ok()?.1).ok()
        });
        if let Some((receipt, _)) = receipt.zip(claim).filter(|(_, claim)| {
            private(claim)
                .or(private(entry.tip.text.as_bytes()))
                .is_none()
        }) {
            files.insert(receipt_of(&entry).into(), (receipt, false));
            entries.push(entry);
        }
    }
    files.insert(
        PLAYBOOK.into(),
        (
            serde_json::to_vec_pretty(&Carried {
                version: VERSION,
                entries,
            })
            .at(dir)?,
            false,
        ),
    );
    files.insert(
        "run".into(),
        (RUNNER.replace("@VERSION@", GREENLIT).into(), true),
    );
    let hashes = files
        .iter()
        .map(|(path, (bytes, _))| (path.to_string_lossy().into(), Digest::of(bytes)))
        .collect();
    let manifest = Manifest {
        version: VERSION,
        greenlit: GREENLIT.into(),
        job: job.to_string_lossy().into(),
        files: hashes,
    };
    let manifest = serde_json::to_vec_pretty(&manifest).at(dir)?;
    files.insert(MANIFEST.into(), (manifest.clone(), false));
    // git would otherwise change line endings, which the signature covers.
    files.insert(".gitattributes".into(), (b"* -text\n".into(), false));

    let draft = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o755))
        .tempdir_in(&parent)
        .at(&parent)?;
    for (path, (bytes, is_executable)) in &files {
        let path = draft.path().join(path);
        let mode = fs::Permissions::from_mode(if *is_executable { 0o755 } else { 0o644 });
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, bytes))
            .and_then(|()| fs::set_permissions(&path, mode))
            .at(&path)?;
    }
    signer::sign_beside(owner, &draft.path().join(&job), &Statement::of(file), key).await?;
    let signer = signer::sign_beside(
        owner,
        &draft.path().join(MANIFEST),
        &Statement::of_bundle(&manifest),
        key,
    )
    .await?;
    let pipeline = pipeline
        .map(|pipeline| {
            pipeline
                .text(&file.job, &signer, inside.as_deref(), GREENLIT)
                .map(|text| (format!("greenlit-{}.yml", file.job.name), text))
        })
        .transpose()?;
    pipeline
        .iter()
        .try_for_each(|(name, text)| fs::write(draft.path().join(name), text).at(dir))?;
    Bundle::open(draft.path())?;
    fs::rename(draft.path(), dir).at(dir)?;
    Ok((Bundle::open(dir)?, pipeline.map(|(name, _)| dir.join(name))))
}
