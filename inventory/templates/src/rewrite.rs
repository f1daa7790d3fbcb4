//! Rewrites a template so that each access, operator, filter and test is a call to one of the
//! helpers in `render`.
//!
//! `a.b + 1 | f` becomes `a|_get("b")|_operate("+", 1|_filter("f"))`. Every expression is printed
//! so that a further `|` can follow it without parentheses.

use anyhow::{Result, anyhow, bail};
use minijinja::machinery::ast::{
    BinOpKind, Call, CallArg, CompareOpKind, Expr, Macro, Stmt, UnaryOpKind,
};
use minijinja::machinery::parse;
use minijinja::syntax::SyntaxConfig;
use muster_values::text::has_tags;

use crate::prepare::{prepare, quoted};
use crate::{FileSyntax, macro_blocks, variadic};

/// Forgets the last capture, so that a later call is not taken to have returned it.
const DROP_CAPTURED: &str = "{% set _ = 0|_captured %}";

/// Rewrites a template that is written as a YAML or INI string.
pub(crate) fn rewrite(source: &str) -> Result<String> {
    let syntax = SyntaxConfig::builder().trim_blocks(true).build()?;
    rewrite_as(source, syntax, true).map_err(|error| match error.downcast::<minijinja::Error>() {
        Ok(error) => anyhow!(syntax_error(&error)),
        Err(error) => error,
    })
}

pub(crate) fn rewrite_file(name: &str, source: &str, syntax: &FileSyntax) -> Result<String> {
    let source = source.replace('\n', &syntax.newline);
    rewrite_as(&source, syntax.config()?, false).map_err(|error| {
        match error.downcast::<minijinja::Error>() {
            Ok(error) => anyhow!("{name}:{}: {}", error.line().unwrap_or(1), syntax_error(&error)),
            Err(error) => error.context(name.to_owned()),
        }
    })
}

fn rewrite_as(source: &str, syntax: SyntaxConfig, in_yaml: bool) -> Result<String> {
    let source = prepare(source, &syntax, in_yaml)?;
    let template = parse(&source, "", syntax)?;
    if in_yaml
        && let Stmt::Template(template) = &template
        && let Some((Stmt::EmitExpr(output), before)) = template.children.split_last()
        && before.iter().all(|node| matches!(node, Stmt::Set(_)))
    {
        return Ok(format!("{}{{{{ {}|_result }}}}", body(before)?, expression(&output.expr)));
    }
    statement(&template)
}

fn syntax_error(error: &minijinja::Error) -> String {
    format!("the template is not valid: {}", error.detail().unwrap_or("syntax error"))
}

fn whole_template(statements: &[Stmt<'_>]) -> Result<String> {
    let blocks = macro_blocks::all_in(statements);
    let mut text = body(statements)?;
    let extends = statements.iter().any(|node| matches!(node, Stmt::Extends(_)));
    let has_macro = text.contains("{% macro ") || text.contains("{% call(");
    let may_include_in_macro = has_macro && text.contains("{% include ");
    if extends || may_include_in_macro || !blocks.is_empty() {
        text.insert_str(0, macro_blocks::SHARE_VARIABLES);
    }
    for (name, content) in blocks {
        let block = format!("{{% block {name} %}}{}{{% endblock %}}", body(content)?);
        text += &format!("{{% if false %}}{block}{{% endif %}}");
    }
    Ok(text)
}

fn body(statements: &[Stmt<'_>]) -> Result<String> {
    statements.iter().map(|node| Ok(line_mark(node) + &statement(node)?)).collect()
}

/// Prints statements whose output becomes a value, and is not part of the template's own.
fn captured_body(statements: &[Stmt<'_>]) -> Result<String> {
    Ok(capture(&body(statements)?))
}

fn capture(statements: &str) -> String {
    const BEGIN: &str = "{% if 0|_begin_capture %}{% endif %}";
    const END: &str = "{% if 0|_end_capture %}{% endif %}";
    [BEGIN, statements, END].concat()
}

/// Emits a tag that records the current line number, for error messages.
fn line_mark(node: &Stmt<'_>) -> String {
    let span = match node {
        Stmt::EmitExpr(node) => node.span(),
        Stmt::IfCond(node) => node.span(),
        Stmt::ForLoop(node) => node.span(),
        Stmt::Set(node) => node.span(),
        Stmt::Include(node) => node.span(),
        _ => return String::new(),
    };
    if span.start_line > 1 {
        format!("{{% if {}|_at %}}{{% endif %}}", span.start_line)
    } else {
        String::new()
    }
}

fn statement(node: &Stmt<'_>) -> Result<String> {
    Ok(match node {
        Stmt::Template(template) => whole_template(&template.children)?,
        // Literal text is emitted as an expression, so that it counts against the size limit and
        // needs no whitespace rules.
        Stmt::EmitRaw(text) if text.raw.is_empty() => String::new(),
        Stmt::EmitRaw(text) => format!("{{{{ {} }}}}", quoted(text.raw)),
        Stmt::EmitExpr(output) => format!("{{{{ {} }}}}", expression(&output.expr)),
        Stmt::IfCond(branch) => {
            let condition = defined(&branch.expr);
            let then = body(&branch.true_body)?;
            match &branch.false_body[..] {
                [next @ Stmt::IfCond(_)] => format!(
                    "{{% if {condition} %}}{then}{}",
                    statement(next)?.replacen("if", "elif", 1)
                ),
                otherwise => format!(
                    "{{% if {condition} %}}{then}{{% else %}}{}{{% endif %}}",
                    body(otherwise)?
                ),
            }
        }
        Stmt::ForLoop(each) => format!(
            "{{% for {} in {}|_items{}{} %}}{}{{% else %}}{}{{% endfor %}}",
            target(&each.target),
            expression(&each.iter),
            each.filter_expr
                .as_ref()
                .map(|filter| format!(" if {}", defined(filter)))
                .unwrap_or_default(),
            if each.recursive { " recursive" } else { "" },
            body(&each.body)?,
            body(&each.else_body)?,
        ),
        Stmt::Set(set) => {
            format!("{{% set {} = {} %}}", target(&set.target), assigned(&set.target, &set.expr))
        }
        Stmt::SetBlock(set) => format!(
            "{{% set {}|_captured{} %}}{}{{% endset %}}",
            target(&set.target),
            set.filter.as_ref().map(expression).unwrap_or_default(),
            captured_body(&set.body)?
        ),
        Stmt::WithBlock(with) => {
            if let Some(name) = macro_blocks::name_of(with) {
                return Ok(format!("{{{{ self.{name}() }}}}"));
            }
            let assignments = with
                .assignments
                .iter()
                .map(|(name, value)| format!("{} = {}", target(name), expression(value)));
            format!("{{% with {} %}}{}{{% endwith %}}", commas(assignments), body(&with.body)?)
        }
        Stmt::FilterBlock(block) => format!(
            "{{% filter _captured{} %}}{}{{% endfilter %}}",
            expression(&block.filter),
            captured_body(&block.body)?
        ),
        Stmt::Macro(declared) => macro_definition(declared)?,
        Stmt::CallBlock(block) => {
            format!(
                "{{% call({}) {} %}}{}{{% endcall %}}",
                parameters(&block.macro_decl),
                call(&block.call),
                captured_body(&block.macro_decl.body)?
            ) + DROP_CAPTURED
        }
        Stmt::Do(action) => format!("{{% set _ = {}|_captured %}}", call(&action.call)),
        Stmt::Break(_) => "{% break %}".into(),
        Stmt::Continue(_) => "{% continue %}".into(),
        Stmt::Block(block) => {
            format!("{{% block {} %}}{}{{% endblock %}}", block.name, body(&block.body)?)
        }
        Stmt::Extends(parent) => format!("{{% extends {} %}}", defined(&parent.name)),
        Stmt::Include(include) => {
            let missing = if include.ignore_missing { " ignore missing" } else { "" };
            let name = expression(&include.name);
            // Without `with`, a `set` in the included file would change this file's variable.
            format!("{{% with %}}{{% include {name}|_plain{missing} %}}{{% endwith %}}")
        }
        Stmt::Import(import) => {
            let name = target(&import.name);
            unused_output(&format!("{{% import {} as {name} %}}", defined(&import.expr)))
        }
        Stmt::FromImport(import) => {
            let names = import.names.iter().map(|(name, alias)| {
                format!("{} as {}", target(name), target(alias.as_ref().unwrap_or(name)))
            });
            let names = commas(names);
            unused_output(&format!("{{% from {} import {names} %}}", defined(&import.expr)))
        }
        Stmt::AutoEscape(_) => bail!("autoescape is not supported; use the escape filter"),
    })
}

fn macro_definition(declared: &Macro<'_>) -> Result<String> {
    let name = declared.name;
    let content = captured_body(&declared.body)?;
    let names = Vec::from_iter(declared.args.iter().map(target));
    let rest = [variadic::POSITIONAL, variadic::NAMED];
    let is_declared = rest.iter().any(|word| names.iter().any(|name| name == word));
    if is_declared || !rest.iter().any(|word| content.contains(word)) {
        return Ok(format!(
            "{{% macro {name}({}) %}}{content}{{% endmacro %}}",
            parameters(declared)
        ));
    }
    let own = Some(parameters(declared)).filter(|own| !own.is_empty());
    let all = commas(own.into_iter().chain(rest.map(|word| format!("{word}=none"))));
    let names = commas(names.iter().map(|name| quoted(name)));
    Ok(format!(
        "{{% macro _inner_{name}({all}) %}}{content}{{% endmacro %}}\
         {{% set {name} = _inner_{name}|_variadic({names}) %}}"
    ))
}

/// Prints a statement whose output is dropped.
fn unused_output(statement: &str) -> String {
    capture(statement) + DROP_CAPTURED
}

fn commas(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

fn parameters(declared: &Macro<'_>) -> String {
    let required = declared.args.len().saturating_sub(declared.defaults.len());
    commas(declared.args.iter().enumerate().map(|(index, name)| {
        match index.checked_sub(required).and_then(|index| declared.defaults.get(index)) {
            Some(default) => format!("{}={}", target(name), expression(default)),
            None => target(name),
        }
    }))
}

/// The left side of an assignment, which stays as written.
fn target(node: &Expr<'_>) -> String {
    let unpacked = |items: &[Expr<'_>]| format!("({},)", commas(items.iter().map(target)));
    match node {
        Expr::GetAttr(access) => format!("{}.{}", target(&access.expr), access.name),
        Expr::List(list) => unpacked(&list.items),
        Expr::Tuple(tuple) => unpacked(&tuple.items),
        other => expression(other),
    }
}

/// Prints the right side of an assignment. A namespace may hold only data, so that a loop cannot
/// nest namespaces without end.
fn assigned(target: &Expr<'_>, value: &Expr<'_>) -> String {
    format!(
        "{}{}",
        expression(value),
        if matches!(target, Expr::GetAttr(_)) { "|_data" } else { "" }
    )
}

/// Prints an expression that is tested for truth, with a check that fails if its value is
/// undefined.
fn defined(node: &Expr<'_>) -> String {
    format!("{}|_defined", expression(node))
}

fn arguments(arguments: &[CallArg<'_>]) -> impl Iterator<Item = String> {
    arguments.iter().map(|argument| match argument {
        CallArg::Pos(value) => expression(value),
        CallArg::Kwarg(name, value) => format!("{name}={}", expression(value)),
        CallArg::PosSplat(values) => format!("*{}", expression(values)),
        CallArg::KwargSplat(values) => format!("**{}", expression(values)),
    })
}

fn named_call(helper: &str, name: &str, rest: &[CallArg<'_>]) -> String {
    format!("|{helper}({})", commas([quoted(name)].into_iter().chain(arguments(rest))))
}

fn call(node: &Call<'_>) -> String {
    match &node.expr {
        Expr::GetAttr(method) => {
            expression(&method.expr) + &named_call("_method", method.name, &node.args)
        }
        Expr::Var(function) if matches!(function.id, "lookup" | "query" | "q") => {
            let terms = node.args.iter().map(|argument| match argument {
                CallArg::Pos(term) => lookup_term(term),
                other => commas(arguments(std::slice::from_ref(other))),
            });
            format!("{}({})", function.id, commas(terms))
        }
        Expr::Var(function) => format!("{}({})", function.id, commas(arguments(&node.args))),
        other => format!("({})({})", expression(other), commas(arguments(&node.args))),
    }
}

/// Prints a lookup's term. Ansible templates a string that is written there once more, as in
/// `lookup('file', '{{ folder }}/name')`.
fn lookup_term(node: &Expr<'_>) -> String {
    match node {
        Expr::Const(constant) if constant.value.as_str().is_some_and(has_tags) => {
            format!("{}|_term", quoted(constant.value.as_str().unwrap_or_default()))
        }
        Expr::List(list) => format!("[{}]|_data", commas(list.items.iter().map(lookup_term))),
        Expr::BinOp(binary) if matches!(binary.op, BinOpKind::Add | BinOpKind::Concat) => {
            let symbol = binary_symbol(binary.op);
            let right = lookup_term(&binary.right);
            format!("{}|_operate(\"{symbol}\", {right})", lookup_term(&binary.left))
        }
        other => expression(other),
    }
}

fn operation(left: &Expr<'_>, symbol: &str, right: &Expr<'_>) -> String {
    expression(left) + &format!("|_operate(\"{symbol}\", {})", expression(right))
}

fn expression(node: &Expr<'_>) -> String {
    let optional =
        |node: &Option<Expr<'_>>| node.as_ref().map_or_else(|| "none".into(), expression);
    match node {
        Expr::Var(variable) => variable.id.into(),
        Expr::Const(constant) => match constant.value.as_str() {
            Some(text) if has_tags(text) => format!("{}|_embedded", quoted(text)),
            Some(text) => quoted(text),
            None => constant.value.to_string().replace("inf", "1e999"),
        },
        Expr::GetAttr(access) => {
            format!("{}|_get({})", expression(&access.expr), quoted(access.name))
        }
        Expr::GetItem(access) => {
            format!("{}|_get({})", expression(&access.expr), expression(&access.subscript_expr))
        }
        Expr::Slice(slice) => {
            let bounds = [&slice.start, &slice.stop, &slice.step].map(optional);
            format!("{}|_slice({})", expression(&slice.expr), bounds.join(", "))
        }
        Expr::UnaryOp(unary) => match unary.op {
            UnaryOpKind::Not => format!("(not {})", defined(&unary.expr)),
            UnaryOpKind::Neg => format!("{}|_negate", expression(&unary.expr)),
        },
        Expr::BinOp(binary) => match binary_symbol(binary.op) {
            word @ ("and" | "or") => logical_chain(node, word),
            symbol => operation(&binary.left, symbol, &binary.right),
        },
        Expr::Compare(chain) => {
            let lefts = [&chain.expr].into_iter().chain(chain.ops.iter().map(|step| &step.expr));
            let steps = lefts
                .zip(&chain.ops)
                .map(|(left, step)| operation(left, compare_symbol(step.op), &step.expr));
            format!("({})", steps.collect::<Vec<_>>().join(" and "))
        }
        Expr::IfExpr(_) => conditional_chain(node),
        Expr::Filter(filter) => {
            filter.expr.as_ref().map(expression).unwrap_or_default()
                + &named_call("_filter", filter.name, &filter.args)
        }
        Expr::Test(test) => expression(&test.expr) + &named_call("_test", test.name, &test.args),
        Expr::Call(called) => call(called) + "|_captured",
        Expr::List(list) => format!("[{}]|_data", commas(list.items.iter().map(expression))),
        Expr::Tuple(tuple) => format!("[{}]|_tuple", commas(tuple.items.iter().map(expression))),
        Expr::Map(map) => {
            let parts = map
                .keys
                .iter()
                .zip(&map.values)
                .flat_map(|(key, value)| [expression(key), expression(value)]);
            format!("[{}]|_map", commas(parts))
        }
    }
}

/// Prints `a if x else b if y else c` in one pair of parentheses, because the parser limits how
/// deeply they nest.
fn conditional_chain(node: &Expr<'_>) -> String {
    let mut branches = String::new();
    let mut rest = Some(node);
    while let Some(Expr::IfExpr(choice)) = rest {
        branches +=
            &format!("{} if {} else ", expression(&choice.true_expr), defined(&choice.test_expr));
        rest = choice.false_expr.as_ref();
    }
    format!("({branches}{})", rest.map_or_else(|| "none|_no_else".into(), expression))
}

/// Prints `a or b or c` in one pair of parentheses, because the parser limits how deeply they nest.
fn logical_chain(mut node: &Expr<'_>, word: &str) -> String {
    let mut operands = Vec::new();
    while let Expr::BinOp(binary) = node
        && binary_symbol(binary.op) == word
    {
        operands.push(if operands.is_empty() {
            expression(&binary.right)
        } else {
            defined(&binary.right)
        });
        node = &binary.left;
    }
    operands.push(defined(node));
    operands.reverse();
    format!("({})", operands.join(&format!(" {word} ")))
}

fn binary_symbol(operator: BinOpKind) -> &'static str {
    match operator {
        BinOpKind::Eq => "==",
        BinOpKind::Ne => "!=",
        BinOpKind::Lt => "<",
        BinOpKind::Lte => "<=",
        BinOpKind::Gt => ">",
        BinOpKind::Gte => ">=",
        BinOpKind::ScAnd => "and",
        BinOpKind::ScOr => "or",
        BinOpKind::Add => "+",
        BinOpKind::Sub => "-",
        BinOpKind::Mul => "*",
        BinOpKind::Div => "/",
        BinOpKind::FloorDiv => "//",
        BinOpKind::Rem => "%",
        BinOpKind::Pow => "**",
        BinOpKind::Concat => "~",
        BinOpKind::In => "in",
    }
}

fn compare_symbol(operator: CompareOpKind) -> &'static str {
    match operator {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}
