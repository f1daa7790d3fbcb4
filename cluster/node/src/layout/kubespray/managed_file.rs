//! A configuration file whose settings the inventory and the cluster's existing nodes decide.

use anyhow::{Context, Result};
use muster_tasks::modules::File;

use crate::document::Document;
use crate::layout::blueprint::Blueprint;
use crate::layout::context::LayoutContext;
use crate::layout::draft::Draft;
use crate::layout::formats::Format;
use crate::layout::peer::Peer;

/// A configuration file whose settings come from the inventory and from the cluster's existing
/// nodes.
pub(super) struct ManagedFile {
    pub path: &'static str,
    pub format: Format,
    pub mode: u32,
    pub draft: fn(LayoutContext<'_>) -> Result<Draft>,
}

impl ManagedFile {
    pub fn resolve(&self, context: LayoutContext<'_>, peers: &[&Peer]) -> Result<Document> {
        let draft = (self.draft)(context).with_context(|| format!("for {}", self.path))?;
        let configs = peers.iter().filter_map(|peer| peer.configs.get(self.path));
        Ok(draft.resolve(&configs.collect::<Vec<_>>(), self.current(context).as_ref()))
    }

    pub fn current(&self, context: LayoutContext<'_>) -> Option<Document> {
        self.format.read(context.joined_node_file(self.path)?)
    }

    pub fn file(
        &self,
        context: LayoutContext<'_>,
        wanted: &Document,
    ) -> Result<Option<File<'static>>> {
        let file = self.format.file(self.path, wanted, context.joined_node_file(self.path))?;
        Ok(file.map(|file| file.mode(self.mode)))
    }

    /// Like [`Self::file`], and also records in `blueprint` which settings that changes on a joined
    /// node.
    pub fn file_with_changes(
        &self,
        blueprint: &mut Blueprint,
        context: LayoutContext<'_>,
        wanted: &Document,
    ) -> Result<Option<File<'static>>> {
        if context.is_joined() {
            let changes =
                self.format.setting_changes(self.path, wanted, context.joined_node_file(self.path));
            blueprint.setting_changes.extend(changes?);
        }
        self.file(context, wanted)
    }
}
