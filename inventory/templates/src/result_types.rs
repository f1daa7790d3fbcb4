//! The types that a template's result can have, found without running it. They are the types of a
//! release whose templates keep their types.

use anyhow::Result;
use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Filter, Stmt, UnaryOpKind};
use minijinja::machinery::parse;
use minijinja::syntax::SyntaxConfig;
use muster_values::Value;
use muster_values::text::has_tags;

use crate::prepare::prepare;
use crate::stack;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResultType {
    Boolean,
    Number,
    Text,
    /// Text that is written like a list, a dictionary or a boolean.
    TextLikeData,
    Collection,
    Range,
    Null,
    /// The result of an inline `if` that is false and has no `else`.
    NoValue,
}

use ResultType::{Boolean, Collection, NoValue, Null, Number, Range, Text, TextLikeData};

const FILTERS: [(ResultType, &str); 4] = [
    (Boolean, "bool"),
    (Number, "length count int float abs sum round pow log human_to_bytes"),
    (
        Text,
        "string lower upper trim join replace regex_replace regex_search basename dirname \
         b64decode b64encode quote to_json to_nice_json to_yaml to_nice_yaml",
    ),
    (
        Collection,
        "list select reject selectattr rejectattr map difference intersect union unique sort \
         flatten dict2items items2dict combine split regex_findall zip product subelements",
    ),
];

const METHODS: [(ResultType, &str); 4] = [
    (Boolean, "startswith endswith"),
    (Number, "find count index"),
    (Text, "strip lower upper replace format join"),
    (Collection, "split splitlines keys values items"),
];

/// The keys that the results of many modules have.
const RESULT_KEYS: [(ResultType, &str); 3] = [
    (Number, "rc matched"),
    (Text, "stdout stderr"),
    (Collection, "stdout_lines stderr_lines results"),
];

/// How many variables deep a type is followed.
const VARIABLE_DEPTH: usize = 4;

/// Gives every value that a project writes for the variable of a name.
pub type Definitions<'a> = &'a dyn Fn(&str) -> &'a [Value];

/// The types that `source` is known to give. A result of an unknown type adds none.
pub fn result_types(source: &str, definitions: Definitions<'_>) -> Result<Vec<ResultType>> {
    stack::large(|| Inference { definitions, depth: 0 }.of_source(source))
}

#[derive(Clone, Copy)]
struct Inference<'a> {
    definitions: Definitions<'a>,
    depth: usize,
}

impl Inference<'_> {
    fn of_source(self, source: &str) -> Result<Vec<ResultType>> {
        let syntax = SyntaxConfig::builder().trim_blocks(true).build()?;
        let source = prepare(source, &syntax, true)?;
        let mut types = self.of_statement(&parse(&source, "", syntax)?);
        types.sort();
        types.dedup();
        Ok(types)
    }

    fn of_body(self, statements: &[Stmt<'_>]) -> Vec<ResultType> {
        let outputs: Vec<_> = statements.iter().filter(|node| has_output(node)).collect();
        let (first, rest) = match outputs[..] {
            [] => return vec![Null],
            [only] => return self.of_statement(only),
            [first, ref rest @ ..] => (self.of_statement(first), rest),
        };
        let is_space =
            |node: &&Stmt<'_>| matches!(node, Stmt::EmitRaw(text) if text.raw.trim().is_empty());
        let is_padded_data = first.contains(&Collection) && rest.iter().all(is_space);
        let is_closed = matches!(
            (outputs.first(), outputs.last()),
            (Some(Stmt::EmitRaw(start)), Some(Stmt::EmitRaw(end)))
                if is_bracketed(start.raw, end.raw)
        );
        vec![if is_padded_data || is_closed { TextLikeData } else { Text }]
    }

    fn of_statement(self, node: &Stmt<'_>) -> Vec<ResultType> {
        match node {
            Stmt::Template(template) => self.of_body(&template.children),
            Stmt::EmitExpr(output) => self.of_expression(&output.expr),
            Stmt::EmitRaw(text) if is_bracketed(text.raw, text.raw) => vec![TextLikeData],
            Stmt::EmitRaw(text) if ["True", "False"].contains(&text.raw) => vec![TextLikeData],
            Stmt::EmitRaw(_) => vec![Text],
            Stmt::IfCond(branch) => {
                [self.of_body(&branch.true_body), self.of_body(&branch.false_body)].concat()
            }
            Stmt::ForLoop(each) => [vec![Text], self.of_body(&each.else_body)].concat(),
            _ => Vec::new(),
        }
    }

    fn of_expression(self, node: &Expr<'_>) -> Vec<ResultType> {
        match node {
            Expr::Const(constant) if constant.value.is_none() => vec![Null],
            Expr::Const(constant) if constant.value.is_number() => vec![Number],
            Expr::Const(constant) if constant.value.as_str().is_some() => vec![Text],
            Expr::Const(_) | Expr::Compare(_) | Expr::Test(_) => vec![Boolean],
            Expr::List(_) | Expr::Tuple(_) | Expr::Map(_) => vec![Collection],
            Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Not) => vec![Boolean],
            Expr::UnaryOp(_) => vec![Number],
            Expr::BinOp(binary) => match binary.op {
                BinOpKind::ScAnd | BinOpKind::ScOr | BinOpKind::Add => {
                    [self.of_expression(&binary.left), self.of_expression(&binary.right)].concat()
                }
                BinOpKind::Mul | BinOpKind::Rem => self.of_expression(&binary.left),
                BinOpKind::Sub | BinOpKind::Div | BinOpKind::FloorDiv | BinOpKind::Pow => {
                    vec![Number]
                }
                BinOpKind::Concat => vec![Text],
                _ => vec![Boolean],
            },
            Expr::IfExpr(choice) => {
                let otherwise = choice.false_expr.as_ref().map(|node| self.of_expression(node));
                [self.of_expression(&choice.true_expr), otherwise.unwrap_or(vec![NoValue])].concat()
            }
            Expr::Filter(filter) => self.of_filter(filter),
            Expr::Call(call) => match &call.expr {
                Expr::Var(function) if function.id == "range" => vec![Range],
                Expr::Var(function) if ["query", "q"].contains(&function.id) => vec![Collection],
                Expr::GetAttr(method) => listed_types(&METHODS, method.name),
                _ => Vec::new(),
            },
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => self.of_variable(node),
            Expr::Slice(_) => Vec::new(),
        }
    }

    fn of_filter(self, filter: &Filter<'_>) -> Vec<ResultType> {
        let argument = |index: usize| match filter.args.get(index) {
            Some(CallArg::Pos(node)) => self.of_expression(node),
            _ => Vec::new(),
        };
        match filter.name.trim_start_matches("ansible.builtin.") {
            "default" | "d" => {
                let mut input: Vec<_> =
                    filter.expr.iter().flat_map(|node| self.of_expression(node)).collect();
                let replaces_false = filter.args.len() > 1;
                input.retain(|found| *found != NoValue && !(replaces_false && *found == Null));
                [input, argument(0)].concat()
            }
            "ternary" => [argument(0), argument(1)].concat(),
            "regex_search" => vec![Text, Null],
            name => listed_types(&FILTERS, name),
        }
    }

    fn of_variable(self, node: &Expr<'_>) -> Vec<ResultType> {
        let values = self.written_values(node);
        match node {
            Expr::GetAttr(access) if values.is_empty() => listed_types(&RESULT_KEYS, access.name),
            _ => values.iter().flat_map(|value| self.of_written(value)).collect(),
        }
    }

    /// The values that are written for a variable, or for an entry of one.
    fn written_values(self, node: &Expr<'_>) -> Vec<Value> {
        let (container, key) = match node {
            Expr::Var(variable) => return (self.definitions)(variable.id).to_vec(),
            Expr::GetAttr(access) => (&access.expr, Some(access.name)),
            Expr::GetItem(access) => match &access.subscript_expr {
                Expr::Const(key) => (&access.expr, key.value.as_str()),
                _ => return Vec::new(),
            },
            _ => return Vec::new(),
        };
        let containers = self.written_values(container);
        containers.iter().filter_map(|container| container.get(key?).cloned()).collect()
    }

    fn of_written(self, value: &Value) -> Vec<ResultType> {
        match value {
            Value::Str(source) if has_tags(source) && self.depth < VARIABLE_DEPTH => {
                let inner = Self { depth: self.depth + 1, ..self };
                let types = inner.of_source(source).unwrap_or_default().into_iter();
                // Only the place that makes such a value is worth a report, and not each use of it.
                let read = types.filter(|found| ![Range, NoValue].contains(found));
                read.map(|found| if found == TextLikeData { Text } else { found }).collect()
            }
            Value::Str(source) if has_tags(source) => Vec::new(),
            Value::Null => vec![Null],
            Value::Bool(_) => vec![Boolean],
            Value::Int(_) | Value::Float(_) => vec![Number],
            Value::List(_) | Value::Map(_) => vec![Collection],
            other => other.as_str().map(|_| Text).into_iter().collect(),
        }
    }
}

fn listed_types(table: &[(ResultType, &str)], name: &str) -> Vec<ResultType> {
    let rows = table.iter().filter(|(_, names)| names.split(' ').any(|listed| listed == name));
    rows.map(|(found, _)| *found).collect()
}

/// Whether text with this start and end may be read as a list or a dictionary.
fn is_bracketed(start: &str, end: &str) -> bool {
    let end = end.trim_end();
    start.starts_with('[') && end.ends_with(']') || start.starts_with('{') && end.ends_with('}')
}

fn has_output(node: &Stmt<'_>) -> bool {
    const METHODS_WITHOUT_RESULT: [&str; 3] = ["append", "extend", "update"];
    match node {
        Stmt::EmitRaw(text) => !text.raw.is_empty(),
        Stmt::EmitExpr(output) => !matches!(
            &output.expr,
            Expr::Call(call) if matches!(
                &call.expr,
                Expr::GetAttr(method) if METHODS_WITHOUT_RESULT.contains(&method.name)
            )
        ),
        Stmt::IfCond(branch) => branch.true_body.iter().chain(&branch.false_body).any(has_output),
        Stmt::ForLoop(each) => each.body.iter().chain(&each.else_body).any(has_output),
        Stmt::Set(_) | Stmt::SetBlock(_) | Stmt::Macro(_) | Stmt::Do(_) => false,
        Stmt::Import(_) | Stmt::FromImport(_) | Stmt::Break(_) | Stmt::Continue(_) => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use muster_values::map;

    use super::*;

    #[test]
    fn types_are_found_through_statements_filters_and_variables() {
        let port = [Value::from(80), Value::from("{{ port | string }}")];
        let app = [Value::from(map! { "hosts" => Value::from_iter(["a"]), "on" => true })];
        let definitions = |name: &str| match name {
            "port" => &port[..],
            "app" => &app[..],
            _ => &[],
        };
        let cases: &[(&str, &[ResultType])] = &[
            ("{{ a | length - 1 }}", &[Number]),
            ("{{ a == 1 and not b }}", &[Boolean]),
            ("{{ a is defined and result.stdout }}", &[Boolean, Text]),
            ("{{ port }}", &[Number, Text]),
            ("{{ app.hosts }}", &[Collection]),
            ("{{ app['on'] }}", &[Boolean]),
            ("{{ unknown }}", &[]),
            ("{{ app.hosts }} ", &[TextLikeData]),
            ("[{{ a }}, 2]", &[TextLikeData]),
            ("[{{ address }}]:80", &[Text]),
            ("{% if a %}True{% else %}no{% endif %}", &[Text, TextLikeData]),
            ("{% if a %}b{% endif %}", &[Text, Null]),
            ("{% for x in a %}{{ b.append(x) }}{% endfor %}{{ b | list }}", &[Collection]),
            ("{{ 'a' if b }}", &[Text, NoValue]),
            ("{{ ('a' if b) | default('c') }}", &[Text]),
            ("{{ a | regex_search('b') | default('', true) }}", &[Text]),
            ("{{ range(3) }}", &[Range]),
        ];
        for (source, expected) in cases {
            assert_eq!(result_types(source, &definitions).unwrap(), *expected, "{source}");
        }
    }
}
