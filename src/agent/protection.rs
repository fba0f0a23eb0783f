//! Finding out whether protected files have changed since an agent's work began.

use super::{Host, TaskRun};
use crate::protocol::{Cause, ChangedFiles, Role};
use crate::store;
use crate::workspace::ProtectedFiles;

impl<H: Host> TaskRun<'_, H> {
    /// Stores what the protected files hold, unless the work that goes on has that already.
    ///
    /// A task that takes up failed work keeps the earlier record, or resuming it would excuse what
    /// it had changed. The lead's tasks come from the user, who may have mended a test meanwhile.
    pub(super) async fn note_protected_files(&self) -> Result<(), Cause> {
        if !self.must_compare_protected() {
            return Ok(());
        }
        let spec = &self.agent.spec;
        let file = self.access.team.protected_files(&spec.name);
        let is_new_work = !self.assignment.takes_up_work || spec.role == Role::Lead;
        if file.exists() && !(self.is_new_task() && is_new_work) {
            return Ok(());
        }

        let files = self.survey_protected().await?;
        store::write_json(&file, &files).map_err(Cause::runtime_error)
    }

    /// Lists the protected files that differ from their record, if any does.
    pub(super) async fn describe_changes_to_protected(&self) -> Result<Option<String>, Cause> {
        if !self.must_compare_protected() {
            return Ok(None);
        }
        let file = self.access.team.protected_files(&self.agent.spec.name);
        let stored: Option<ProtectedFiles> =
            store::read_json(&file).map_err(Cause::runtime_error)?;
        let Some(earlier) = stored else {
            return Err(Cause::runtime_error(format!("{} is gone", file.display())));
        };

        let mut differing = ChangedFiles::default();
        for difference in earlier.differences(&self.survey_protected().await?) {
            differing.add(&difference);
        }
        if differing.is_empty() {
            return Ok(None);
        }
        Ok(Some(differing.join(", ")))
    }

    fn must_compare_protected(&self) -> bool {
        let may_write = self.caller().does_work() && self.agent.may_write();
        self.access.protects_paths() && (may_write || self.agent.setup.check.is_some())
    }

    async fn survey_protected(&self) -> Result<ProtectedFiles, Cause> {
        self.access
            .survey_protected()
            .await
            .map_err(Cause::runtime_error)
    }
}
