//! The names under which models are offered the tools of MCP servers.
//!
//! A tool's full name is `mcp__SERVER__TOOL`. Model APIs take only short names of plain letters, so
//! a full name may have to be changed. The MCP client makes the names, and rules repeat the change
//! to find the tool that they mean.

/// What the name of every MCP tool starts with.
pub const MCP_PREFIX: &str = "mcp__";

/// The longest name that model APIs allow a tool.
const MAX_NAME_BYTES: usize = 64;
/// How much of a name is left beside `_` and eight hex digits.
const STEM_BYTES: usize = MAX_NAME_BYTES - 9;
const FNV_OFFSET_BASIS: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;

/// The name to offer a tool under: its plain name, or its hashed name if that is long or taken.
pub fn mcp_name(full_name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let plain = plain_mcp_name(full_name);
    if plain.len() <= MAX_NAME_BYTES && !is_taken(&plain) {
        return plain;
    }
    hashed_mcp_name(full_name)
}

/// The full name with `_` for each character that model APIs refuse.
pub fn plain_mcp_name(full_name: &str) -> String {
    full_name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// The start of the plain name, made unique by a hash of the full name.
pub fn hashed_mcp_name(full_name: &str) -> String {
    // The hash is FNV-1a, since the name is stored and must not change with the compiler.
    let mut hash = FNV_OFFSET_BASIS;
    for byte in full_name.bytes() {
        hash = (hash ^ u32::from(byte)).wrapping_mul(FNV_PRIME);
    }
    format!("{:.STEM_BYTES$}_{hash:08x}", plain_mcp_name(full_name))
}
