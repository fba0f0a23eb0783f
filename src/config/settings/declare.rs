//! What turns the list of settings into types. The list itself says how an entry is written.

/// Defines `Settings`, `Options` and the functions that must go through all of their fields.
macro_rules! settings {
    ($(
        $(#[doc = $doc:tt])+
        $(#[arg $arg:tt])+
        $name:ident: $type:ty {
            given_as: $given:ty,
            $(stored_as: $stored_name:literal,)?
            default: $default:expr,
            trust: $trust:expr,
        }
    )*) => {
        /// The settings that a team runs with, as `team.json` stores them.
        ///
        /// They begin as the defaults, and [`Settings::apply`] puts each source's [`Options`] on
        /// top. A key that an older `team.json` lacks has its default.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Settings {
            $(
                $(#[doc = $doc])+
                $(#[serde(rename = $stored_name)])?
                pub $name: $type,
            )*
        }

        /// The settings that one source gives: the flags, a variable or a key of a file.
        #[derive(Clone, Debug, Default, PartialEq, clap::Parser)]
        #[command(about = None, next_help_heading = "Settings")]
        pub struct Options {
            $(
                $(#[doc = $doc])+
                $(#[arg $arg])+
                pub $name: $given,
            )*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self {
                    $($name: $default,)*
                }
            }
        }

        impl Settings {
            /// Puts what the options give on top. Lists add up, and anything else is replaced.
            pub fn apply(&mut self, options: &Options) {
                $(options.$name.apply_to(&mut self.$name);)*
            }
        }

        impl Options {
            /// Why no project may give these options, even a trusted one, if that is so.
            pub(in crate::config) fn why_not_from_a_project(&self) -> Option<&'static str> {
                $(
                    let class: TrustClass<<$given as Given>::Value> = $trust;
                    if let Never { reason } = class
                        && !self.$name.values().is_empty()
                    {
                        return Some(reason);
                    }
                )*
                None
            }

            /// Removes what does not count from a project that is not trusted, and names it.
            pub(in crate::config) fn remove_untrusted(&mut self, user: &UserConfig) -> Vec<String> {
                let mut removed = Vec::new();
                $(
                    let class: TrustClass<<$given as Given>::Value> = $trust;
                    let name = stringify!($name);
                    if let Some(name) = class.enforce(name, &mut self.$name, user) {
                        removed.push(name.to_owned());
                    }
                )*
                removed
            }
        }
    };
}

pub(super) use settings;

/// What one source gives for one setting: an `Option` or a `Vec`. Its default gives nothing.
pub trait Given: Default {
    /// One value, as a person writes it after the flag.
    type Value;

    fn values(&self) -> &[Self::Value];

    fn values_mut(&mut self) -> &mut [Self::Value];
}

impl<T> Given for Option<T> {
    type Value = T;

    fn values(&self) -> &[T] {
        self.as_slice()
    }

    fn values_mut(&mut self) -> &mut [T] {
        self.as_mut_slice()
    }
}

impl<T> Given for Vec<T> {
    type Value = T;

    fn values(&self) -> &[T] {
        self
    }

    fn values_mut(&mut self) -> &mut [T] {
        self
    }
}

/// How what is given changes a setting of the type `Setting`.
pub trait ApplyTo<Setting> {
    fn apply_to(&self, setting: &mut Setting);
}

/// A single value replaces the earlier one.
impl<T: Clone + Into<Setting>, Setting> ApplyTo<Setting> for Option<T> {
    fn apply_to(&self, setting: &mut Setting) {
        if let Some(value) = self {
            *setting = value.clone().into();
        }
    }
}

/// The items of a list join the earlier ones, each once.
impl<T: Clone + PartialEq> ApplyTo<Vec<T>> for Vec<T> {
    fn apply_to(&self, setting: &mut Vec<T>) {
        for item in self {
            if !setting.contains(item) {
                setting.push(item.clone());
            }
        }
    }
}
