//! From a request document to a response document.

use serde::de::DeserializeOwned;

use crate::{Context, Request, Response, Result, reject};

/// Public only for `export!`.
pub fn dispatch<P: DeserializeOwned, C: DeserializeOwned>(
    hook: impl FnOnce(Request<P, C>, &Context) -> Result<Response>,
    request: &str,
    context: &Context,
) -> Result<String> {
    // The same request would fail the same way, so a retry is pointless.
    let request =
        parse(request).map_err(|cause| reject(format_args!("the request does not fit the hook's types: {cause}")))?;
    Ok(serde_json::to_string(&hook(request, context)?)?)
}

/// An error names the field at fault.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
        let position = format!(" at line {} column {}", error.inner().line(), error.inner().column());
        error.to_string().trim_end_matches(&position).to_owned()
    })
}
