//! The files in which to look for a package's tests, where its runner names no file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use greenlit_git::Workspace;

use crate::{Result, Tree};

/// Searches the tree once for each text.
#[derive(Default)]
pub struct TestSources(BTreeMap<&'static str, Vec<PathBuf>>);

impl TestSources {
    /// Every file that has the text `holding`, or with none, every file in the package's folder.
    pub async fn around(
        &mut self,
        workspace: &Workspace,
        tree: &Tree,
        package: &Path,
        holding: Option<&'static str>,
    ) -> Result<Vec<PathBuf>> {
        let Some(text) = holding else {
            return Ok(tree.files.under(package).cloned().collect());
        };
        if !self.0.contains_key(text) {
            self.0
                .insert(text, workspace.files_holding(&tree.commit, text).await?);
        }
        Ok(self.0[text].clone())
    }
}
