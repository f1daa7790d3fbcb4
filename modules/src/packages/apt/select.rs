//! Which packages, in which versions, a task's names call for.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};

use super::policy::{self, Policy};
use super::{AptArgs, State};
use crate::Call;
use crate::arguments::TextField;
use crate::packages::dpkg::{self, Database, versions_compare_as};
use crate::packages::pattern::{Pattern, has_wildcard};
use crate::program::command_line;

/// `name[:architecture]`, alone or with `=version` or `>=version`.
pub(super) struct Request {
    pub name: String,
    version: Constraint,
}

enum Constraint {
    Any,
    /// A version, which may hold wildcards.
    Matching(String),
    AtLeast(String),
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Constraint::Any => write!(f, "{}", self.name),
            Constraint::Matching(version) => write!(f, "{}={version}", self.name),
            Constraint::AtLeast(version) => write!(f, "{}>={version}", self.name),
        }
    }
}

impl Request {
    fn parse(text: &str) -> Result<Self> {
        let Some((name, version)) = text.split_once('=') else {
            return Ok(Self { name: text.into(), version: Constraint::Any });
        };
        ensure!(!version.contains('='), "invalid package spec: {text}");
        // Ansible drops such a version, and installs the newest.
        ensure!(!has_wildcard(name), "{text}: a name with a wildcard cannot have a version");
        Ok(match name.strip_suffix('>') {
            Some(name) => Self { name: name.into(), version: Constraint::AtLeast(version.into()) },
            None => Self { name: name.into(), version: Constraint::Matching(version.into()) },
        })
    }

    async fn accepts(&self, call: &Call<'_>, version: &str) -> Result<bool> {
        match &self.version {
            Constraint::Any => Ok(true),
            Constraint::Matching(pattern) => Ok(Pattern::new(pattern)?.matches(version)),
            Constraint::AtLeast(minimum) => versions_compare_as(call, version, "ge", minimum).await,
        }
    }

    /// The best version that meets the request.
    async fn best<'p>(&self, call: &Call<'_>, policy: &'p Policy) -> Result<Option<&'p str>> {
        if let Constraint::Matching(pattern) = &self.version {
            let pattern = Pattern::new(pattern)?;
            let allowed = policy.versions.iter().filter(|version| version.priority >= 0);
            let mut numbers = allowed.map(|version| version.number.as_str());
            return Ok(numbers.find(|number| pattern.matches(number)));
        }
        Ok(match policy.candidate.as_deref() {
            Some(candidate) if self.accepts(call, candidate).await? => Some(candidate),
            _ => None,
        })
    }
}

/// Parses the task's names. A name with wildcards is expanded to all the packages that it matches.
pub(super) async fn read_requests(
    call: &Call<'_>,
    args: &AptArgs,
    names: &[String],
) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    for text in names {
        let request = Request::parse(text)?;
        if has_wildcard(&request.name) {
            let names = expand(call, args, &request.name).await?;
            requests
                .extend(names.into_iter().map(|name| Request { name, version: Constraint::Any }));
        } else {
            requests.push(request);
        }
    }
    Ok(requests)
}

/// The names of the packages that the wildcard `text` matches. Only a pattern with a colon matches
/// packages of foreign architectures.
async fn expand(call: &Call<'_>, args: &AptArgs, text: &str) -> Result<Vec<String>> {
    let stem = Pattern::new(text.split(':').next().unwrap_or_default())?;
    let known = call.read(&command_line!["apt-cache", "pkgnames"]).await?;
    let stems = known.lines().filter(|name| stem.matches(name));
    let names: Vec<_> = if text.contains(':') {
        let foreign = call.read(&command_line!["dpkg", "--print-foreign-architectures"]).await?;
        stems.flat_map(|stem| foreign.lines().map(move |arch| format!("{stem}:{arch}"))).collect()
    } else {
        stems.map(String::from).collect()
    };
    let pattern = Pattern::new(text)?;
    let mut found = policy::query(call, &names, args.default_release.non_empty()).await?;
    found.retain(|name, policy| {
        !policy.versions.is_empty()
            && name.contains(':') == text.contains(':')
            && pattern.matches(name)
    });
    ensure!(!found.is_empty(), "No package(s) matching '{text}' available");
    let mut names: Vec<_> = found.into_keys().collect();
    names.sort();
    Ok(names)
}

/// The operands for `apt-get install`.
pub(super) async fn to_install(
    call: &Call<'_>,
    args: &AptArgs,
    requests: &[Request],
) -> Result<Vec<String>> {
    let database = dpkg::list(call).await?;
    let mut unresolved = Vec::new();
    for request in requests {
        let is_met = match database.installed(&request.name) {
            Some(package) => request.accepts(call, &package.version).await?,
            None => false,
        };
        // `name=1.*` follows new versions that match, as it does in Ansible.
        let follows = matches!(&request.version, Constraint::Matching(text) if has_wildcard(text));
        if !is_met || follows || args.state == State::Latest {
            unresolved.push((request, is_met));
        }
    }
    let mut names: Vec<_> =
        unresolved.iter().map(|(request, _)| database.key(&request.name)).collect();
    names.retain(|name| !name.is_empty());
    let policies = policy::query(call, &names, args.default_release.non_empty()).await?;
    let mut operands = Vec::new();
    for (request, is_met) in unresolved {
        let name = &request.name;
        let policy = (policies.get(&database.key(name)))
            .with_context(|| format!("No package matching '{name}' is available"))?;
        let installed = database.installed(name).map(|package| package.version.as_str());
        if policy.versions.is_empty() {
            operands.extend(for_virtual(call, args, request, &database).await?);
        } else if installed.is_some() || !args.only_upgrade {
            match request.best(call, policy).await? {
                Some(best) if Some(best) != installed => operands.push(format!("{name}={best}")),
                None if !is_met => bail!("no available installation candidate for {request}"),
                _ => {}
            }
        }
    }
    Ok(operands)
}

/// What to install for a virtual package, if anything. An installed provider satisfies it. Without
/// one, apt chooses.
async fn for_virtual(
    call: &Call<'_>,
    args: &AptArgs,
    request: &Request,
    database: &Database,
) -> Result<Option<String>> {
    let provider = (database.packages.iter())
        .find(|package| package.is_installed && package.provides.contains(&request.name));
    Ok(match provider {
        Some(provider) if request.accepts(call, &provider.version).await? => {
            (args.state == State::Latest).then(|| database.key_of(provider))
        }
        None if args.only_upgrade => None,
        _ => Some(request.to_string()),
    })
}

/// The operands for `apt-get remove`.
pub(super) async fn to_remove(
    call: &Call<'_>,
    args: &AptArgs,
    requests: &[Request],
) -> Result<Vec<String>> {
    let database = dpkg::list(call).await?;
    let mut operands = Vec::new();
    for request in requests {
        let Some(package) = database.find(&request.name) else { continue };
        let needs_removal = if package.is_installed {
            request.accepts(call, &package.version).await?
        } else {
            package.has_files && args.purge
        };
        operands.extend(needs_removal.then(|| database.key_of(package)));
    }
    Ok(operands)
}
