//! A module's arguments as a struct.
//!
//! [`arguments!`] declares the struct. It also yields the table of parameters that validates a task
//! and makes the module's row in the manual.
//!
//! ```text
//! arguments! {
//!     struct SysctlArgs {
//!         #[aliases("key")]
//!         name: String,
//!         value: Option<String>,
//!         state: Presence = Presence::Present,
//!         reload: bool = true,
//!     }
//! }
//! ```
//!
//! A field's name is the parameter's name, and its type says what a task may give:
//!
//! | type | a task gives | if it is not given |
//! |---|---|---|
//! | `String` | anything, which is read as text | an error |
//! | [`HostPath`] | a path, in which `~` and `$NAME` are expanded on the host | an error |
//! | [`Secret`] | text that is masked in all output | an error |
//! | `i64`, `f64` | a number | an error |
//! | `Duration` | a number of seconds | an error |
//! | `Map` | a dictionary, JSON or `key=value` words | an error |
//! | `Value` | anything, which is not converted | an error |
//! | an enum from [`choices!`] | one of its words | an error |
//! | `Vec<HostPath>` | a list of paths, or paths with commas between them | an error |
//! | `Vec<String>`, `Vec<Value>`, [`Items`] | a list, or text with commas | empty |
//! | `bool` | true or false, in any of Ansible's spellings | false |
//! | `Option<T>` | what `T` takes | `None` |
//! | `T = default` | what `T` takes | the default |
//! | another struct from [`arguments!`] | that struct's parameters, beside this one's | |
//! | [`OtherArguments`] | any names that are not declared | empty |
//!
//! `#[since(V2_20)]` marks a parameter that a later release of ansible-core added, and
//! `#[removed_in(V2_20)]` one that it dropped. Under other releases, a task that gives it fails.
//!
//! A null counts as not given. Parameters are validated and listed in the order of their fields.

mod checks;
mod fields;

use muster_inventory::Map;

pub(crate) use self::checks::{
    NamedText, at_least_one_of, at_most_one_of, ensure_any_given, ensure_exclusive, ensure_no_dash,
    named, require_single_line, with_names,
};
pub(crate) use self::fields::{
    Field, HostPath, Items, OtherArguments, Secret, TextField, WithDefault, WithMap, duration_of,
    texts_of,
};

/// A task's arguments after validation, from which a module's struct is filled.
pub(crate) struct Arguments {
    /// The values under their parameters' primary names, converted, and with defaults filled in.
    pub declared: Map,
    /// The arguments that no parameter declares, as they were given.
    pub others: Map,
}

/// Declares a struct of arguments, as the [module's documentation](self) describes.
macro_rules! arguments {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $(
                $(#[doc = $doc:literal])*
                $(#[expect($($lint:tt)+)])?
                $(#[aliases($($alias:literal),+)])?
                $(#[since($added_in:ident)])?
                $(#[removed_in($removed_in:ident)])?
                $field_visibility:vis $field:ident: $type:ty $(= $default:expr)?,
            )+
        }
    ) => {
        $(#[$attribute])*
        $visibility struct $name {
            $(
                $(#[doc = $doc])*
                $(#[expect($($lint)+)])?
                $field_visibility $field: $type,
            )+
        }

        const _: () = {
            use $crate::arguments::{Arguments, Field};
            use $crate::parameters::{Kind, Parameter, parameter_name};

            impl Field for $name {
                const KIND: Kind = Kind::Group(&[$(
                    Parameter::of_field::<$type>(stringify!($field))
                        $(.with_aliases(&[$($alias),+]))?
                        $(.since(muster_inventory::Release::$added_in))?
                        $(.removed_in(muster_inventory::Release::$removed_in))?
                        $(.with_default(|| {
                            let default: <$type as $crate::arguments::WithDefault>::Literal = $default;
                            default.into()
                        }))?
                ),+]);
                const IS_REQUIRED: bool = false;

                fn read(arguments: &Arguments, _name: &str) -> Self {
                    Self {
                        $($field: Field::read(arguments, const { parameter_name(stringify!($field)) })),+
                    }
                }
            }
        };
    };
}
pub(crate) use arguments;

/// Declares an enum for a parameter that takes one of a few words. Messages and the manual list the
/// words in this order.
macro_rules! choices {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident {
            $first:ident = $first_word:literal,
            $($variant:ident = $word:literal,)+
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        $visibility enum $name {
            $first,
            $($variant,)+
        }

        impl $name {
            $visibility fn as_str(self) -> &'static str {
                match self {
                    Self::$first => $first_word,
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl $crate::arguments::Field for $name {
            const KIND: $crate::parameters::Kind =
                $crate::parameters::Kind::Choice(&[$first_word, $($word),+]);

            fn read(arguments: &$crate::arguments::Arguments, name: &str) -> Self {
                match arguments.declared.get(name).and_then(muster_inventory::Value::as_str) {
                    $(Some($word) => Self::$variant,)+
                    // Validation has refused every word that is not a choice.
                    _ => Self::$first,
                }
            }
        }

        impl $crate::arguments::WithDefault for $name {
            type Literal = Self;
        }

        impl From<$name> for muster_inventory::Value {
            fn from(choice: $name) -> Self {
                choice.as_str().into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }
    };
}
pub(crate) use choices;

choices! {
    /// The `state` of most modules.
    pub(crate) enum Presence {
        Absent = "absent",
        Present = "present",
    }
}

impl Presence {
    pub fn is_present(self) -> bool {
        self == Self::Present
    }
}

#[cfg(test)]
mod tests;
