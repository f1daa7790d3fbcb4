//! The options of Ansible's become plugins.

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;

use super::escalation::{Escalation, Method};
use super::sources::{Names, Sources};

const BECOME: Names<'_> = Names {
    vars: &["ansible_become"],
    env: &["ANSIBLE_BECOME"],
    ini: &[("privilege_escalation", "become")],
};
const METHOD: Names<'_> = Names {
    vars: &[],
    env: &["ANSIBLE_BECOME_METHOD"],
    ini: &[("privilege_escalation", "become_method")],
};
const ALLOW_SAME_USER: Names<'_> = Names {
    vars: &[],
    env: &["ANSIBLE_BECOME_ALLOW_SAME_USER"],
    ini: &[("privilege_escalation", "become_allow_same_user")],
};

/// Resolves the become settings. Returns `None` if become is off, or would lead to `login_user`.
pub fn escalation(sources: Sources<'_>, login_user: Option<&str>) -> Result<Option<Escalation>> {
    let flags = sources.flags;
    if sources.flag(BECOME, flags.escalate)? != Some(true) {
        return Ok(None);
    }
    let variable = sources.var::<String>(&["ansible_become_method"])?;
    let given = variable.filter(|name| !name.is_empty()).or_else(|| flags.become_method.clone());
    let method = match sources.non_empty(METHOD, given.as_deref())? {
        Some(name) => Method::named(&name)?,
        None => Method::Sudo,
    };
    let user = option(sources, method, "user", "user", flags.become_user.as_deref())?;
    let user = user.filter(|user| !user.is_empty()).unwrap_or_else(|| "root".into());
    ensure!(!user.starts_with('-'), "become_user cannot be '{user}'");
    if login_user == Some(&user) && sources.flag(ALLOW_SAME_USER, None)? != Some(true) {
        return Ok(None);
    }
    let program = option(sources, method, "exe", "executable", flags.become_exe.as_deref())?;
    let program = program.filter(|text| !text.trim().is_empty());
    let program = program.unwrap_or_else(|| method.name().into());
    let become_flags = option(sources, method, "flags", "flags", flags.become_flags.as_deref())?;
    let become_flags = become_flags.unwrap_or_else(|| method.default_flags().into());
    shlex::split(&program).context("become_exe has an unclosed quote")?;
    shlex::split(&become_flags).context("become_flags has an unclosed quote")?;
    Ok(Some(Escalation {
        method,
        program: program.trim().into(),
        flags: become_flags.trim().into(),
        user,
        password: password(sources, method)?.map(Into::into),
    }))
}

/// Reads one become option. The method's own names, such as `ansible_su_user`, take precedence over
/// the common ones. `key` is the option's key in the method's section of `ansible.cfg`.
fn option(
    sources: Sources<'_>,
    method: Method,
    name: &str,
    key: &str,
    given: Option<&str>,
) -> Result<Option<String>> {
    let method_variable = format!("ansible_{}_{name}", method.name());
    let common_variable = format!("ansible_become_{name}");
    let section = format!("{}_become_plugin", method.name());
    let common_key = format!("become_{name}");
    let env = [method_variable.to_uppercase(), common_variable.to_uppercase()];
    let names = Names {
        vars: &[&method_variable, &common_variable],
        env: &[&env[0], &env[1]],
        ini: &[(&section, key), ("privilege_escalation", &common_key)],
    };
    sources.text(names, given)
}

fn password(sources: Sources<'_>, method: Method) -> Result<Option<String>> {
    let method_variable = format!("ansible_{}_pass", method.name());
    let method_env = method_variable.to_uppercase();
    let section = format!("{}_become_plugin", method.name());
    let names = Names {
        vars: &[&method_variable, "ansible_become_pass", "ansible_become_password"],
        env: &[&method_env, "ANSIBLE_BECOME_PASS"],
        ini: &[(&section, "password")],
    };
    let given = sources.flags.become_password.as_ref().map(ExposeSecret::expose_secret);
    let Some(password) = sources.non_empty(names, given)? else { return Ok(None) };
    let password = password.trim_end_matches('\n');
    // A password prompt reads only one line.
    ensure!(!password.contains('\n'), "the become password has more than one line");
    Ok(Some(password.into()))
}
