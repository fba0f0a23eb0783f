//! Changing the settings of a team that is up.
//!
//! A worker learns the settings when it is launched, so a change reaches it by a new worker, which
//! goes on from the transcript. A tool call that is running is not cut off for that.

use super::requests::Served;
use super::supervision::Process;
use super::{Action, Machine};
use crate::config::Settings;
use crate::coordinator::Activity;
use crate::protocol::{ModelName, Name, Permission, Refusal, Response, Terms};

impl Machine {
    pub(super) fn configure(
        &mut self,
        model: Option<ModelName>,
        permission: Option<Permission>,
    ) -> Result<Served, Refusal> {
        let mut settings = self.settings.clone();
        if let Some(wanted) = model {
            let model = self.catalog().full_name(&wanted, settings.model.as_ref());
            settings.model = Some(model.anchored(&self.context.workspace));
            self.routes.check(&settings)?;
        }
        if let Some(permission) = permission {
            settings.permission_mode = permission;
        }

        if settings != self.settings {
            let has_new_model = settings.model != self.settings.model;
            self.change_settings(settings);
            for name in self.agent_names() {
                self.outdate_worker(&name);
                if has_new_model && self.waits_in_vain(&name) {
                    self.cancel_call(&name, "the team has another model");
                }
            }
        }
        Ok(Served::Now(Response::Terms(self.terms())))
    }

    pub(super) fn change_settings(&mut self, settings: Settings) {
        if settings == self.settings {
            return;
        }
        self.settings = settings.clone();
        self.record_settings();
        self.act(Action::StoreSettings(Box::new(settings)));
    }

    fn terms(&mut self) -> Terms {
        // A model that cannot be used is refused with the first prompt, which says why.
        let route = self.routes.local(None, &self.settings).ok();
        Terms {
            model: self.settings.model.clone(),
            context_window: route.map(|route| route.target.context_window),
            permission: self.settings.permission_mode,
            max_cost: self.settings.max_cost,
            max_tokens: self.settings.max_tokens,
        }
    }

    /// Whether an agent's call to the team's old model has failed, and would be tried there again.
    fn waits_in_vain(&self, name: &Name) -> bool {
        let activity = self.state.activity(name).map(|current| current.activity);
        let has_failed = matches!(
            activity,
            Some(Activity::Retrying { .. } | Activity::WaitingOutOutage { .. })
        );
        has_failed && self.state.agents[name].spec.model.is_none()
    }

    /// Has an agent's worker replaced: now, or if it is busy with a tool or a check, before it next
    /// changes files, asks the user or calls the model.
    fn outdate_worker(&mut self, name: &Name) {
        let agent = &self.state.agents[name];
        let is_command = agent.spec.job.is_some();
        let is_asking = self.state.questions_of(name).next().is_some();
        let is_running_tools = !agent.open_tools.is_empty() && !is_asking;
        let is_busy = is_running_tools || self.state.points.has_step_of(name);

        let live = self.live(name);
        if is_command || !matches!(live.process, Process::Starting | Process::Up { .. }) {
            return;
        }
        if is_busy {
            live.has_outdated_worker = true;
        } else {
            self.end_worker(name);
        }
    }
}
