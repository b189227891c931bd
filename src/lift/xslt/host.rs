//! What the libraries can reach during one call: a mapping's files, the `tw:` functions, and a place to
//! say what went wrong.

use std::borrow::Cow;
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::Once;
use std::{ptr, slice};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Fault, FaultKind, ffi};
use crate::lift::Position;
use crate::lift::functions::{FUNCTIONS, Output};
use crate::lift::mappings::{Files, files};

/// The libraries know a mapping's files by URLs that start with this.
const ROOT_URL: &str = "mapping:/";
const MOST_WARNINGS: usize = 100;

/// The kinds of report, as shim.c numbers them.
mod report {
    pub(super) const MESSAGE: i32 = 1;
    /// A line that was printed, with no structure.
    pub(super) const TEXT: i32 = 2;
    pub(super) const REFUSED: i32 = 3;
    pub(super) const TOO_DEEP: i32 = 4;
    pub(super) const TOO_MUCH: i32 = 5;
}

#[derive(Default)]
pub(super) struct Host<'a> {
    files: Option<&'a Files>,
    /// The first error. Later ones mostly follow from it.
    error: Option<Fault>,
    /// The first line that was printed. It is the cause if the call fails, and else a mere remark.
    printed: Option<String>,
    /// The file and line that libxslt first named.
    place: Option<(String, usize)>,
    last_message: Option<String>,
    pub(super) warnings: Vec<String>,
    /// The last function's result, kept until C has copied it.
    returned: CString,
}

impl<'a> Host<'a> {
    pub(super) fn with_files(files: &'a Files) -> Self {
        Self { files: Some(files), ..Self::default() }
    }

    /// Runs `work`, which calls the libraries, with this as their host. Calls do not nest.
    pub(super) fn serve<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                // SAFETY: null means no host.
                unsafe { ffi::tw_enter(ptr::null_mut()) }
            }
        }
        initialise();
        let _leave = Leave;
        // SAFETY: `self` stays borrowed, and is not used from Rust, until `_leave` has withdrawn it.
        unsafe { ffi::tw_enter(ptr::from_mut(self).cast()) };
        work()
    }

    /// Whether libxslt pointed at a line of a stylesheet.
    pub(super) fn has_complaint(&self) -> bool {
        self.place.is_some()
    }

    /// What a call made, unless it made nothing or reported an error on the way.
    pub(super) fn outcome<T>(&mut self, made: Option<T>) -> Result<T, Fault> {
        let mut fault = match (self.error.take(), made) {
            (None, Some(made)) => return Ok(made),
            // An XPath error is terse, and the printed line names the expression or function.
            (Some(mut fault), _) => {
                let is_terse = fault.kind == FaultKind::Invalid && fault.position.is_none();
                if let Some(line) =
                    self.printed.take().filter(|line| is_terse && !line.ends_with("no result."))
                {
                    fault.cause = format!("{} ({line})", fault.cause);
                }
                fault
            }
            (None, None) => {
                let cause = self.printed.take().or(self.last_message.take());
                Fault::new(
                    FaultKind::Invalid,
                    cause.unwrap_or_else(|| "it stopped and gave no reason".into()),
                )
            }
        };
        if let (None, Some((file, line))) = (&fault.file, self.place.take()) {
            (fault.file, fault.position) = (Some(file), Some(Position::line(line)));
        }
        Err(fault)
    }

    fn report(&mut self, kind: c_int, text: &str, file: Option<String>, position: Option<Position>) {
        let one_line = || text.split_whitespace().collect::<Vec<_>>().join(" ");
        let (kind, cause) = match kind {
            report::MESSAGE | report::TEXT if text.trim().is_empty() => return,
            report::MESSAGE => {
                self.last_message = Some(one_line());
                return self.warn(one_line());
            }
            report::TEXT => return self.print(one_line()),
            _ if self.error.is_some() => return,
            report::REFUSED => (FaultKind::Refused, path_of(text).unwrap_or_else(|| text.to_owned())),
            report::TOO_DEEP => (FaultKind::TooDeep, String::new()),
            report::TOO_MUCH => (FaultKind::TooMuch, one_line()),
            _ => (FaultKind::Invalid, one_line()),
        };
        self.error = Some(Fault { kind, cause, file, position });
    }

    /// libxslt prints a line such as `runtime error: file F line 3 element E`, and then the cause.
    fn print(&mut self, line: String) {
        let heading =
            ["runtime error", "compilation error", "error"].iter().find_map(|h| line.strip_prefix(h));
        match heading
            .filter(|rest| rest.is_empty() || rest.starts_with(": file ") || rest.starts_with(": element "))
        {
            Some(rest) => {
                if let [":", "file", url, "line", number, ..] = rest.split(' ').collect::<Vec<_>>()[..] {
                    self.place = self.place.take().or(path_of(url).zip(number.parse().ok()));
                }
            }
            None => _ = self.printed.get_or_insert(line),
        }
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MOST_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn call(&mut self, name: &str, arguments: &[&str]) -> Option<Output> {
        let function = FUNCTIONS.iter().find(|function| function.name == name)?;
        if !function.arity.contains(&arguments.len()) {
            let (least, most) = (function.arity.start(), function.arity.end());
            let wanted = if least == most { least.to_string() } else { format!("{least} to {most}") };
            let cause = format!("tw:{name}() was given {} arguments, and takes {wanted}", arguments.len());
            self.error.get_or_insert(Fault::new(FaultKind::Invalid, cause));
            return None;
        }
        let mut warnings = Vec::new();
        let output = (function.call)(arguments, &mut warnings);
        warnings.into_iter().for_each(|warning| self.warn(warning));
        Some(output)
    }
}

/// The URL by which the libraries get the file at `path`. It needs no escaping in XML.
pub(super) fn url_of(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    format!("{ROOT_URL}{}", utf8_percent_encode(path, ESCAPED))
}

fn path_of(url: &str) -> Option<String> {
    let path = percent_decode_str(url.strip_prefix(ROOT_URL)?).decode_utf8().ok()?;
    files::join("", path.trim_start_matches('/')).filter(|path| !path.is_empty())
}

pub(super) fn initialise() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let callbacks = ffi::Callbacks { report: on_report, read: on_read, call: on_call };
        // SAFETY: this runs once, before any other use of the libraries, and C copies the callbacks.
        assert!(
            unsafe { ffi::tw_init(&callbacks) } != 0,
            "libxslt's access to files could not be turned off"
        );
        for name in FUNCTIONS.iter().filter_map(|function| CString::new(function.name).ok()) {
            // SAFETY: libxslt copies the name.
            unsafe { ffi::tw_add_function(name.as_ptr()) };
        }
    });
}

unsafe extern "C" fn on_report(
    host: *mut c_void,
    kind: c_int,
    text: *const c_char,
    file: *const c_char,
    line: c_int,
    column: c_int,
) {
    // SAFETY: `host` is the one that `serve` lent, and the strings are null or last for this call.
    let (host, text, file) = unsafe { (&mut *host.cast::<Host<'_>>(), ffi::text(text), ffi::text(file)) };
    let known = |number: c_int| usize::try_from(number).ok().filter(|&number| number > 0);
    host.report(
        kind,
        &text,
        path_of(&file),
        known(line).map(|line| Position { line, column: known(column) }),
    );
}

unsafe extern "C" fn on_read(host: *mut c_void, url: *const c_char, length: *mut c_int) -> *const c_char {
    // SAFETY: as in `on_report`, and `length` points to a variable of the caller's.
    let (host, url, length) = unsafe { (&*host.cast::<Host<'_>>(), ffi::text(url), &mut *length) };
    let bytes = host.files.zip(path_of(&url)).and_then(|(files, path)| files.get(&path));
    let Some((bytes, Ok(count))) = bytes.map(|bytes| (bytes, bytes.len().try_into())) else {
        return ptr::null();
    };
    *length = count;
    bytes.as_ptr().cast()
}

unsafe extern "C" fn on_call(
    host: *mut c_void,
    name: *const c_char,
    arguments: *const *const c_char,
    count: c_int,
    truth: *mut c_int,
) -> *const c_char {
    // SAFETY: as in `on_read`.
    let (host, name, truth) = unsafe { (&mut *host.cast::<Host<'_>>(), ffi::text(name), &mut *truth) };
    // SAFETY: `arguments` holds `count` strings that last for this call.
    let texts: Vec<Cow<'_, str>> = unsafe {
        slice::from_raw_parts(arguments, count as usize).iter().map(|&text| ffi::text(text)).collect()
    };
    match host.call(&name, &texts.iter().map(AsRef::as_ref).collect::<Vec<_>>()) {
        Some(Output::Text(text)) => {
            let mut bytes = text.into_bytes();
            bytes.retain(|&byte| byte != 0);
            host.returned = CString::new(bytes).unwrap_or_default();
            return host.returned.as_ptr();
        }
        Some(Output::Boolean(value)) => *truth = value.into(),
        None => {}
    }
    ptr::null()
}
