//! Files on the host: the code that all modules share for reading and writing them, and the file
//! modules.

mod acl;
mod assemble;
mod attributes;
mod blockinfile;
mod bytewise;
mod copy;
mod copy_remote_tree;
mod copy_tree;
pub(crate) mod fetch;
mod file;
mod find;
mod ini_file;
mod lineinfile;
mod links;
mod make_folder;
mod mode;
mod path_info;
mod privacy;
mod put;
mod registered_diff;
mod remove;
mod replace;
mod slurp;
mod stat;
mod tempfile;
mod template;
mod text;
mod times;
mod unarchive;
mod view;

pub(crate) use attributes::{AttributeArgs, Attributes};
pub(crate) use copy::read_source;
pub(crate) use path_info::{Extra, PathInfo, base_name, folder_of, join, split_content};
pub(crate) use put::{Content, FileWriter, InPlace};
pub(crate) use text::{TextFile, with_line_end};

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
    &acl::ACL,
    &slurp::SLURP,
    &fetch::FETCH,
    &tempfile::TEMPFILE,
    &unarchive::UNARCHIVE,
];

#[cfg(fuzzing)]
pub(crate) fn fuzz_replies(bytes: &[u8], fields: &muster_tasks::Fields) {
    path_info::split_content(&mut bytes.to_vec());
    path_info::PathInfo::read("/a/b", fields)
        .map(|info| (info.summary(), info.missing_folders()))
        .ok();
}

#[cfg(fuzzing)]
pub(crate) fn fuzz_line(line: &str) {
    mode::Mode::read(&line.into()).map(|mode| mode.applied_to(0o644, false, 0o22)).ok();
    bytewise::with_plain_bytes(line);
    assemble::unescape(line).ok();
}
