//! Errors in a program, and how they are shown.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::syntax::Span;
use crate::Origin;

pub(super) type Result<T, E = Box<Problem>> = std::result::Result<T, E>;

/// An error that has not yet been joined with the program's text.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub span: Span,
    pub message: String,
    /// The nearest `@"…"` around it.
    pub annotation: Option<Origin>,
    /// Another place that explains it.
    pub related: Option<(Span, String)>,
}

impl Problem {
    pub fn new(span: Span, message: String) -> Box<Self> {
        Box::new(Self { span, message, annotation: None, related: None })
    }

    pub fn within(mut self: Box<Self>, annotation: Option<&Origin>) -> Box<Self> {
        self.annotation = self.annotation.or_else(|| annotation.cloned());
        self
    }

    pub fn related(mut self: Box<Self>, span: Span, label: impl Into<String>) -> Box<Self> {
        self.related = Some((span, label.into()));
        self
    }
}

/// Returns a [`Problem`] at a span, with a formatted message.
macro_rules! fail {
    ($span:expr, $($message:tt)*) => {
        return Err($crate::front::diagnostic::Problem::new($span, format!($($message)*)))
    };
}
pub(super) use fail;

/// Why a program was refused. `Display` gives the message and the line of text that it is about.
#[derive(Clone, PartialEq, Eq)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    message: String,
    origin: Origin,
    span: Option<Span>,
    rendered: String,
}

impl Diagnostic {
    pub(super) fn new(problem: Problem, file_name: &str, text: &str) -> Self {
        let Problem { span, message, annotation, related } = problem;
        let title = annotation.as_ref().map_or_else(|| message.clone(), |origin| format!("{origin}: {message}"));
        let related = related.map(|(span, label)| AnnotationKind::Context.span(first_line(span, text)).label(label));
        let snippet = Snippet::source(text)
            .path(file_name)
            .annotation(AnnotationKind::Primary.span(first_line(span, text)))
            .annotations(related);
        let rendered = Renderer::plain().render(&[Level::ERROR.no_name().primary_title(title).element(snippet)]);
        let origin = annotation.unwrap_or_else(|| span.origin(file_name));
        Self(Box::new(Details { message, origin, span: Some(span), rendered }))
    }

    pub(super) fn without_text(message: String, origin: Origin) -> Self {
        Self(Box::new(Details { rendered: format!("{origin}: {message}"), message, origin, span: None }))
    }

    /// What is wrong, in one line and without its place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The DSL source that the statement was annotated with, or else `file:line:column`.
    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// The line and column in the program's text, each from 1. `None` if the builder could make no text.
    pub fn position(&self) -> Option<(u32, u32)> {
        self.0.span.map(|span| (span.line, span.column))
    }
}

fn first_line(span: Span, text: &str) -> Range<usize> {
    let (start, end) = (span.start as usize, span.end as usize);
    start..text[start..end].find(['\r', '\n']).map_or(end, |length| start + length)
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.rendered)
    }
}

cltailor_clinfo::debug_as_display!(Diagnostic);

impl std::error::Error for Diagnostic {}
