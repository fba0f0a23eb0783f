//! `swarm agents`.

use anyhow::Result;
use serde_json::json;

use crate::client::workspace;
use crate::config::{self, Config, Definition, Definitions};
use crate::protocol::text;
use crate::store::Home;
use crate::tools;
use crate::ui::{self, figures};

pub fn list(home: &Home, json: bool) -> Result<()> {
    let workspace = workspace()?;
    let catalog = Config::load(
        home,
        &workspace,
        config::environment(),
        false,
        tools::parse_rule,
    )?
    .catalog;
    let definitions = Definitions::load(
        &workspace,
        std::env::home_dir().as_deref(),
        &catalog,
        tools::parse_rule,
    );
    definitions.warnings.iter().for_each(ui::warn);
    if json {
        let objects = definitions.all().map(|Definition { name, description, profile, model, source, .. }| {
            json!({"name": name, "description": description, "tools": profile.tools, "model": model, "source": source})
        });
        return Ok(ui::print_json(&objects.collect::<Vec<_>>())?);
    }
    let cells = definitions.all().map(
        |Definition {
             name,
             description,
             profile,
             model,
             source,
             ..
         }| {
            let tools = profile.tools.as_ref().map_or("all".into(), |tools| {
                if tools.is_empty() {
                    "none".into()
                } else {
                    text::list(tools)
                }
            });
            let source = source.as_ref().map_or("built in".into(), |path| {
                path.strip_prefix(&workspace)
                    .unwrap_or(path)
                    .display()
                    .to_string()
            });
            [
                name.clone(),
                model.as_ref().map_or("inherit".into(), ToString::to_string),
                text::preview(&tools, 36),
                source,
                text::preview(description, 60),
            ]
        },
    );
    Ok(ui::print(&figures::table(
        ["TYPE", "MODEL", "TOOLS", "SOURCE", "DESCRIPTION"],
        cells,
    ))?)
}
