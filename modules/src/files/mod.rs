//! Files on the host: what all modules share for reading and writing them, and the modules about them.

mod assemble;
mod attributes;
mod blockinfile;
mod bytewise;
mod copy;
mod copy_remote_tree;
mod copy_tree;
mod encoding;
mod fetch;
mod file;
mod find;
mod ini_file;
mod lineinfile;
mod links;
mod look;
mod make_folder;
mod mode;
mod privacy;
mod put;
mod registered_diff;
mod replace;
mod stat;
mod tempfile;
mod template;
mod text;
mod unarchive;

pub(crate) use attributes::Attributes;
pub(crate) use copy::read_source;
pub(crate) use look::{Also, Look, base_name, folder_of, join, split_content};
pub(crate) use put::{Content, Writing};
pub(crate) use text::{Text, ended};

use crate::Spec;

pub(crate) const MODULES: &[&Spec] = &[
    &copy::COPY,
    &template::TEMPLATE,
    &file::FILE,
    &stat::STAT,
    &find::FIND,
    &lineinfile::LINEINFILE,
    &blockinfile::BLOCKINFILE,
    &replace::REPLACE,
    &assemble::ASSEMBLE,
    &ini_file::INI_FILE,
    &fetch::SLURP,
    &fetch::FETCH,
    &tempfile::TEMPFILE,
    &unarchive::UNARCHIVE,
];

#[cfg(fuzzing)]
pub(crate) fn fuzz_replies(bytes: &[u8], fields: &muster_tasks::Fields) {
    look::split_content(&mut bytes.to_vec());
    look::Look::read("/a/b", fields).map(|look| (look.summary(), look.missing_folders())).ok();
}

#[cfg(fuzzing)]
pub(crate) fn fuzz_line(line: &str) {
    mode::Mode::read(&line.into()).map(|mode| mode.applied_to(0o644, false, 0o22)).ok();
    bytewise::with_plain_bytes(line);
    assemble::unescape(line).ok();
}
