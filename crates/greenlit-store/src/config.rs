//! How this machine reaches the outside, and who works by default: `config.json`, and the logins that are kept apart from it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use greenlit_core::job::Provider;
use greenlit_core::money::Usd;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_net::{LOOPBACK, Login, Route};
use greenlit_sandbox::Variables;
use url::Url;

use crate::home::Home;
use crate::json_file::{load, store};
use crate::profile::{Owner, Profile};

pub const KEYS: [&str; 10] = [
    "proxy",
    "no-proxy",
    "ca-bundle",
    "npm-registry",
    "@SCOPE:registry",
    "pypi-index",
    "go-proxy",
    "agent",
    "model",
    "budget",
];
pub const LONGEST_SECRET: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Config {
    pub settings: BTreeMap<String, String>,
    pub logins: Vec<Login>,
}

/// A proxy is usually written without its scheme.
fn proxy_address(text: &str) -> Result<Url> {
    let url = Url::parse(&if text.contains("://") {
        text.to_owned()
    } else {
        format!("http://{text}")
    })
    .ok();
    let remedy = "name an HTTP proxy: greenlit config set proxy http://HOST:PORT";
    url.filter(|url| url.scheme() == "http")
        .ok_or_else(|| Error::refused("the proxy's address must start with http://", remedy))
}

fn address(text: &str) -> Result<Url> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    without_login(url.ok_or_else(|| {
        Error::refused(
            "that is not a web address",
            "start it with https:// or http://",
        )
    })?)
}

fn without_login(url: Url) -> Result<Url> {
    match url.username().is_empty() && url.password().is_none() && url.query().is_none() {
        true => Ok(url),
        false => Err(Error::refused(
            "an address cannot hold a login or a query, because it is shown and passed on",
            "store the secret with: greenlit config login ADDRESS [--user NAME]",
        )),
    }
}

/// A provider, by its name or its program's, or else the command line of any other agent.
fn agent_named(given: &str, variables: &Variables) -> Result<String> {
    let name = given.to_lowercase();
    let provider = Provider::models()
        .find(|one| one.name() == name || one.name().strip_suffix("-code") == Some(&name));
    let program = given.split_whitespace().next().unwrap_or_default();
    match provider {
        Some(provider) => Ok(provider.name().into()),
        None if given.starts_with(['/', '"', '\'']) || variables.which(program).is_some() => {
            Ok(given.into())
        }
        None => {
            let names: Vec<&str> = Provider::models().map(Provider::name).collect();
            let remedy = format!(
                "name one of {}, or give a program on PATH with its arguments",
                names.join(", ")
            );
            Err(Error::refused(
                format!("`{program}` is not an agent"),
                remedy,
            ))
        }
    }
}

fn is_scope(key: &str) -> bool {
    let scope = key
        .strip_prefix('@')
        .and_then(|rest| rest.strip_suffix(":registry"));
    scope.is_some_and(|scope| {
        !scope.is_empty()
            && scope
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    })
}

impl Config {
    /// Where no proxy is set here, the usual variables name it.
    pub fn route(&self, variables: &Variables) -> Result<Route> {
        let setting = |key: &str, names: &[&str]| {
            self.settings
                .get(key)
                .map(String::as_str)
                .or_else(|| names.iter().find_map(|name| variables.get(name)))
        };
        let proxy = setting(
            "proxy",
            &["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"],
        );
        let mut proxy = proxy
            .filter(|proxy| *proxy != "none")
            .map(proxy_address)
            .transpose()?;
        let mut logins = self.logins.clone();
        if let Some(proxy) = &mut proxy
            && let Some(at) = logins
                .iter()
                .position(|login| login.url.origin() == proxy.origin())
        {
            let Login { user, secret, .. } = logins.remove(at);
            // The setters leave a `%` alone, and whoever reads the address decodes it.
            _ = proxy.set_username(&user.unwrap_or_default().replace('%', "%25"));
            _ = proxy.set_password(Some(&secret.replace('%', "%25")));
        }
        let no_proxy = setting("no-proxy", &["no_proxy", "NO_PROXY"])
            .unwrap_or_default()
            .to_owned();
        Ok(Route {
            proxy,
            no_proxy,
            ca_bundle: self.settings.get("ca-bundle").map(PathBuf::from),
            logins,
        })
    }

    /// For a job that nobody has signed here. The proxy's login stays.
    pub fn forget_registry_logins(&mut self, variables: &Variables) {
        let registries = self
            .route(variables)
            .map(|route| route.logins)
            .unwrap_or_default();
        self.logins
            .retain(|login| registries.iter().all(|registry| registry.url != login.url));
    }

    /// The user's variables as greenlit's own git gets them.
    pub(crate) fn for_git(&self, variables: &Variables, home: &Home) -> Result<Variables> {
        let route = self.route(variables).unwrap_or_default();
        let proxy = route.proxy.iter().flat_map(|proxy| {
            [
                ("https_proxy", proxy.to_string()),
                ("http_proxy", proxy.to_string()),
                ("no_proxy", format!("{LOOPBACK},{}", route.no_proxy)),
            ]
        });
        // git reads only ASCII, and takes the file in place of the system's. A run reports one that
        // is unusable.
        let trusted = route
            .ca_bundle
            .as_deref()
            .and_then(|bundle| greenlit_net::with_the_systems(bundle).ok());
        let file = home.authorities();
        let written = trusted
            .map(|pem| files::write_whole(&file, pem.as_bytes()))
            .transpose()?;
        let ours =
            proxy.chain(written.map(|()| ("GIT_SSL_CAINFO", file.to_string_lossy().into_owned())));
        let theirs = variables
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()));
        Ok(theirs
            .chain(ours.map(|(name, value)| (name.to_owned(), value)))
            .collect())
    }

    /// What points each installer at the registry that is set for it.
    pub fn registry_variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = |key: &str| match key {
            "npm-registry" => &[
                "npm_config_registry",
                "COREPACK_NPM_REGISTRY",
                "YARN_NPM_REGISTRY_SERVER",
            ][..],
            "pypi-index" => &["PIP_INDEX_URL", "UV_DEFAULT_INDEX"],
            "go-proxy" => &["GOPROXY"],
            _ => &[],
        };
        self.settings.iter().flat_map(move |(key, url)| {
            names(key)
                .iter()
                .map(|name| (*name, url.trim_end_matches('/')))
        })
    }

    /// A scope's registry has no variable that a shell would pass on.
    pub fn npmrc(&self) -> String {
        self.settings
            .iter()
            .filter(|(key, _)| is_scope(key))
            .map(|(key, url)| format!("{key}={url}\n"))
            .collect()
    }

    pub fn registries(&self) -> impl Iterator<Item = &str> {
        let set = self
            .settings
            .iter()
            .filter(|(key, _)| KEYS[3..7].contains(&key.as_str()) || is_scope(key))
            .map(|(_, url)| url.as_str());
        set.chain(self.logins.iter().map(|login| login.url.as_str()))
    }
}

pub fn read(home: &Home) -> Result<Config> {
    Ok(Config {
        settings: load(home.config())?,
        logins: load(home.logins())?,
    })
}

/// `None` takes the setting out.
pub fn set(owner: Owner<'_>, key: &str, value: Option<&str>) -> Result<Config> {
    let profile = owner.profile();
    let key = key
        .to_ascii_lowercase()
        .replace("ca_bundle", "ca-bundle")
        .replace("no_proxy", "no-proxy");
    let value = match (&*key, value.map(str::trim)) {
        _ if !KEYS.contains(&&*key) && !is_scope(&key) => {
            return Err(Error::refused(
                format!("`{key}` is not a setting"),
                format!("the settings are {}", KEYS.join(", ")),
            ));
        }
        (_, None) => None,
        ("no-proxy", Some(value)) | ("proxy", Some(value @ "none")) => Some(value.to_owned()),
        ("proxy", Some(value)) => Some(without_login(proxy_address(value)?)?.to_string()),
        ("ca-bundle", Some(file)) => {
            let file = std::path::absolute(file).at(file)?;
            greenlit_net::read_bundle(&file)
                .map_err(|error| Error::refused(error.to_string(), "name a PEM file"))?;
            Some(file.to_string_lossy().into_owned())
        }
        ("agent", Some(agent)) => Some(agent_named(agent, &profile.variables)?),
        ("model", Some(name)) if !name.is_empty() && !name.contains(char::is_whitespace) => {
            Some(name.to_owned())
        }
        ("model", Some(_)) => {
            return Err(Error::refused(
                "a model's name is one word",
                "give it as its provider writes it",
            ));
        }
        ("budget", Some(amount)) => {
            let amount = amount
                .trim_start_matches('$')
                .parse()
                .ok()
                .filter(|usd| Usd::from_dollars(*usd) > Some(Usd::ZERO));
            Some(
                amount
                    .ok_or_else(|| {
                        Error::refused(
                            "a budget is an amount above zero",
                            "give US dollars, such as 2.50",
                        )
                    })?
                    .to_string(),
            )
        }
        (_, Some(value)) => Some(address(value)?.to_string()),
    };
    change_config(owner, |config| {
        config.settings.remove(&key);
        config.settings.extend(value.map(|value| (key, value)));
        store(&profile.home.config(), &config.settings)
    })
}

pub fn log_in(owner: Owner<'_>, url: &str, user: Option<String>, secret: &str) -> Result<Config> {
    let profile = owner.profile();
    let url = address(url)?;
    let secret = secret.trim().to_owned();
    if secret.is_empty() || secret.len() > LONGEST_SECRET || secret.contains(char::is_control) {
        return Err(Error::refused(
            "the secret must be one line of at most 16 KiB",
            "give only the token or the password",
        ));
    }
    change_config(owner, |config| {
        config.logins.retain(|login| !is_same(&login.url, &url));
        config.logins.push(Login { url, user, secret });
        store(&profile.home.logins(), &config.logins)
    })
}

pub fn log_out(owner: Owner<'_>, url: &str) -> Result<Config> {
    let profile = owner.profile();
    let url = address(url)?;
    change_config(owner, |config| {
        match config
            .logins
            .extract_if(.., |login| is_same(&login.url, &url))
            .count()
        {
            0 => Err(Error::refused(
                format!("there is no login for {url}"),
                "`greenlit config` lists them",
            )),
            _ => store(&profile.home.logins(), &config.logins),
        }
    })
}

fn change_config(
    owner: Owner<'_>,
    change: impl FnOnce(&mut Config) -> Result<()>,
) -> Result<Config> {
    let profile = owner.profile();
    let _turn = files::lock_blocking(&profile.home.config().with_extension("lock"))?;
    let mut config = read(&profile.home)?;
    change(&mut config).map(|()| config)
}

fn is_same(one: &Url, other: &Url) -> bool {
    one.as_str().trim_end_matches('/') == other.as_str().trim_end_matches('/')
}

pub(crate) fn git_variables(profile: &Profile) -> Result<Variables> {
    read(&profile.home)?.for_git(&profile.variables, &profile.home)
}
