//! Playbooks and their plays.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Result, ensure};
use muster_inventory::{Layer, ParseError, Source, Variables};
use muster_values::paths::absolute;
use muster_values::yaml::Node;
use muster_values::{Map, Value, map};

use super::action::short_name;
use super::keywords::{COMMON_KEYWORDS, PLAY_KEYWORDS};
use super::paths::find_playbook;
use super::{Place, Reader, error_at, read_file};
use crate::Options;
use crate::handlers::Handlers;
use crate::model::{Play, Playbook};
use crate::play_vars::PlayVars;
use crate::scope::Scope;

impl Playbook {
    /// # Errors
    /// A [`ParseError`] that lists every bad task, or another error if a file or role is missing.
    pub fn read(name: &str, variables: &Variables, options: &Options) -> Result<Self> {
        let path = find_playbook(&options.library, &absolute(Path::new("."))?, name)?;
        Ok(Self {
            name: name.into(),
            plays: plays_in(&path, &Scope::default(), &options.variables(variables), options)?,
            path,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a playbook that runs one task on the hosts of `pattern`.
    pub fn ad_hoc(
        pattern: &str,
        task: Map,
        variables: &Variables,
        options: &Options,
    ) -> Result<Self> {
        let play = map! {
            "name" => "Ansible Ad-Hoc",
            "hosts" => pattern,
            "gather_facts" => false,
            "tasks" => vec![task.into()],
        };
        let place =
            Place { node: &Node::of(play.into(), 0), source: &Source::named("the command line") };
        let folder = variables.inventory().playbook_dir();
        let own_collection = options.library.collection_containing(&folder);
        let scope = Scope { own_collection, ..Scope::default() };
        let plays =
            vec![read_play(place, &folder, &scope, &options.variables(variables), options)?];
        Ok(Self { name: String::new(), path: folder, plays })
    }
}

/// Reads the plays of one file. `outer` holds what they inherit from the imports that led to it.
fn plays_in(
    path: &Path,
    outer: &Scope,
    variables: &Variables,
    options: &Options,
) -> Result<Vec<Play>> {
    let (node, source) = read_file(variables, path)?;
    let root = Place { node: &node, source: &source };
    let folder = path.parent().unwrap_or(path);
    if !node.value.is_true() {
        return Err(root.parse_error("A playbook must contain at least one play"));
    }
    let mut scope = outer.clone();
    scope.files.push(path.into());
    scope.own_collection = options.library.collection_containing(path).or(scope.own_collection);
    options.library.add_plugins_in(folder);
    variables.inventory().loader().add_playbook_folder(folder);
    let mut plays = Vec::new();
    let mut errors = Vec::new();
    for place in root.items("a playbook")? {
        let read = match place.keys().find(|(key, _)| short_name(key) == "import_playbook") {
            Some((key, _)) => import(place, &key, folder, &scope, variables, options),
            None => read_play(place, folder, &scope, variables, options).map(|play| vec![play]),
        };
        match read {
            Ok(read) => plays.extend(read),
            Err(error) => errors.push(error.downcast::<ParseError>()?.0),
        }
    }
    errors.dedup();
    ensure!(errors.is_empty(), ParseError(errors.join("\n\n")));
    Ok(plays)
}

fn import(
    place: Place<'_>,
    key: &str,
    folder: &Path,
    outer: &Scope,
    variables: &Variables,
    options: &Options,
) -> Result<Vec<Play>> {
    place.allow_only(&[key, COMMON_KEYWORDS, "when"], "import_playbook")?;
    let play = PlayVars::default();
    let handlers = RefCell::default();
    let reader = Reader::new(variables, options, &play, &handlers);
    // As in Ansible, the imported plays inherit only `when`, `tags` and `vars`.
    let Scope { when, tags, .. } = reader.inherit(outer, place)?;
    let scope = Scope {
        when,
        tags,
        vars: place.own_vars()?.into_iter().chain(outer.vars.clone()).collect(),
        ..outer.clone()
    };
    let name =
        reader.render_static(&place.value().get(key).into(), &scope, &place.origin())?.to_string();
    let path = find_playbook(&options.library, folder, name.trim())
        .map_err(|error| error_at(&place.origin(), error))?;
    ensure!(
        !scope.files.contains(&path),
        error_at(&place.origin(), format!("{name} imports itself"))
    );
    plays_in(&path, &scope, variables, options)
}

fn read_play(
    place: Place<'_>,
    folder: &Path,
    imports: &Scope,
    variables: &Variables,
    options: &Options,
) -> Result<Play> {
    check_play(place)?;
    options.library.add_collections_beside(folder);
    options.library.add_plugins_in(folder);
    let own_vars: Vec<Layer> = place.own_vars()?.into_iter().chain(imports.vars.clone()).collect();
    let files =
        place.get("vars_files").map_or(&[][..], |files| files.value().one_or_many()).to_vec();
    let vars =
        PlayVars { folder: folder.into(), own_vars: own_vars.into(), files, ..PlayVars::default() };
    let handlers = RefCell::<Handlers>::default();
    let reader = Reader::new(variables, options, &vars, &handlers);
    let read = || {
        let mut scope = reader.inherit(&Scope { vars: Vec::new(), ..imports.clone() }, place)?;
        scope
            .keywords
            .extend(place.get("user").map(|user| map! { "remote_user" => user.value() }.into()));
        let listed =
            place.get("roles").map(|roles| roles.items("roles")).transpose()?.into_iter().flatten();
        let mut main = listed
            .map(|role| reader.listed_role(role, &scope, false))
            .collect::<Result<Vec<_>>>()?;
        let own_handlers = reader.steps(
            place.get("handlers"),
            &Scope { is_handler: true, when: Vec::new(), ..scope.clone() },
        )?;
        handlers.borrow_mut().add("", &own_handlers);
        let before = reader.steps(place.get("pre_tasks"), &scope)?;
        main.extend(reader.steps(place.get("tasks"), &scope)?);
        let sections = [before, main, reader.steps(place.get("post_tasks"), &scope)?];
        let gather =
            reader.implicit_task(gather_facts_task(place, &scope), &scope, &place.origin())?;
        let validation = reader.play_validation(place, &scope)?;
        Ok((scope, sections, gather, validation))
    };
    let read = read();
    let (scope, sections, gather, validation) = reader.finish(read)?;
    Ok(Play {
        origin: place.origin(),
        written: place.value().clone(),
        scope,
        vars: vars.into(),
        gather,
        validation,
        sections,
        handlers: handlers.take(),
    })
}

/// The tags of a task that a play adds itself. It always runs, unless the play has tags.
pub(super) fn implicit_tags(play: &Scope) -> Value {
    play.tags.is_empty().then_some("always").into_iter().collect()
}

/// Checks the form of a play's keywords. Scripts look for Ansible's words in these errors.
fn check_play(play: Place<'_>) -> Result<()> {
    play.allow_only(&[COMMON_KEYWORDS, PLAY_KEYWORDS], "a Play")?;
    match play.get("hosts") {
        None => return Err(play.parse_error("the field 'hosts' is required but was not set")),
        Some(hosts) if !hosts.value().is_true() => {
            return Err(hosts.parse_error("Hosts list cannot be empty. Please check your playbook"));
        }
        Some(_) => {}
    }
    if let Some(user) = play.get("user").and(play.get("remote_user")) {
        return Err(
            user.parse_error("both 'user' and 'remote_user' are set for this play. Remove 'user'")
        );
    }
    let not_a_list = |key| play.get(key).filter(|found| found.value().as_list().is_none());
    for section in ["pre_tasks", "tasks", "post_tasks", "handlers"] {
        if let Some(found) = not_a_list(section) {
            let shown = match found.value() {
                number @ Value::Int(_) => number.to_string(),
                other => other.kind().into(),
            };
            return Err(found.parse_error(format!(
                "A malformed block was encountered while loading {section}: \
                 {shown} should be a list or None"
            )));
        }
    }
    if let Some(roles) = not_a_list("roles") {
        return Err(
            roles.parse_error("A malformed role declaration was encountered. roles must be a list")
        );
    }
    let prompts = play.get("vars_prompt").map_or(&[][..], |prompts| prompts.value().one_or_many());
    if prompts.iter().any(|prompt| prompt.as_map().is_some() && prompt.get("name").is_none()) {
        return Err(play.parse_error("Invalid vars_prompt data structure, missing 'name' key"));
    }
    Ok(())
}

fn gather_facts_task(play: Place<'_>, scope: &Scope) -> Map {
    let given = ["gather_subset", "gather_timeout", "fact_path"]
        .into_iter()
        .filter_map(|key| Some((key.into(), play.get(key)?.value().clone())));
    map! {
        "name" => "Gathering Facts",
        "gather_facts" => given.collect::<Map>(),
        "run_once" => false,
        "tags" => implicit_tags(scope),
    }
}
