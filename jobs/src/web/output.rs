//! A log's text in AWX's formats. The text has no colours, and is served however long it is.

use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::Web;
use super::error::ApiError;
use super::request::Request;
use super::response::{self, JSON, RouteResult, TEXT};
use crate::log::Reader;

pub fn stdout(web: &Web, request: &Request) -> RouteResult {
    let log = web.log(request)?;
    let default_format = if request.header("accept") == Some(JSON) { "json" } else { "txt" };
    match request.parameter("format").unwrap_or(default_format) {
        "txt" | "ansi" => Ok(response::streamed(TEXT, move |out| log.copy_text(out))),
        "txt_download" | "ansi_download" => {
            let text = response::streamed(TEXT, move |out| log.copy_text(out));
            Ok(([(CONTENT_DISPOSITION, "attachment; filename=\"run.txt\"")], text).into_response())
        }
        "json" => line_range(request, log),
        _ => Err(ApiError::bad_request(
            "The formats are txt, ansi, txt_download, ansi_download and json.",
        )),
    }
}

/// The lines from `start_line` to `end_line`, as JSON. A negative line number counts from the end.
fn line_range(request: &Request, log: Reader) -> RouteResult {
    let total = log.record_before(log.len)?.line;
    let absolute_line =
        |line: i64| u64::try_from(line).unwrap_or(total.saturating_add_signed(line)).min(total);
    let start = request.number("start_line")?.map_or(0, absolute_line);
    let end = request.number("end_line")?.map_or(total, absolute_line);
    let first = log.first_from_line(start + 1)?.saturating_sub(1);
    Ok(response::streamed(JSON, move |out| {
        write!(
            out,
            r#"{{"range":{},"content":""#,
            json!({ "start": start, "end": end, "absolute_end": total })
        )?;
        log.scan(first..log.len, false, |location| {
            let (text, _) = log.text(location, u64::MAX)?;
            let wanted: String = text
                .split_inclusive('\n')
                .zip(location.start.line..)
                .filter(|(_, number)| (start..end).contains(number))
                .map(|(line, _)| line)
                .collect();
            let quoted = Value::from(wanted).to_string();
            out.write_all(&quoted.as_bytes()[1..quoted.len() - 1]).map(|()| location.end.line < end)
        })?;
        write!(out, "\"}}")
    }))
}
