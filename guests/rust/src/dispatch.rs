//! From a request document to a response document.

use std::mem::ManuallyDrop;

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
    // In the sandbox the instance ends with this call, so freeing the response would only take time.
    let response = ManuallyDrop::new(hook(request, context)?);
    Ok(serde_json::to_string(&*response)?)
}

/// One function for each name that `export!` takes, so that a wrong name or signature does not compile.
#[doc(hidden)]
pub mod by_name {
    use serde::{Serialize, de::DeserializeOwned};

    pub use super::{dispatch as sync, dispatch as finalize};
    use crate::{
        AdmissionRequest, Context, ConvertRequest, ConvertResponse, Error, MutateResponse, QueryRequest, QueryResponse,
        Result, ValidateResponse,
    };

    pub fn validate<C: DeserializeOwned>(
        hook: impl FnOnce(AdmissionRequest<C>, &Context) -> Result<ValidateResponse>,
        request: &str,
        context: &Context,
    ) -> Result<String> {
        call_webhook(hook, request, context)
    }

    pub fn mutate<C: DeserializeOwned>(
        hook: impl FnOnce(AdmissionRequest<C>, &Context) -> Result<MutateResponse>,
        request: &str,
        context: &Context,
    ) -> Result<String> {
        call_webhook(hook, request, context)
    }

    pub fn convert<C: DeserializeOwned>(
        hook: impl FnOnce(ConvertRequest<C>, &Context) -> Result<ConvertResponse>,
        request: &str,
        context: &Context,
    ) -> Result<String> {
        call_webhook(hook, request, context)
    }

    pub fn query<C: DeserializeOwned>(
        hook: impl FnOnce(QueryRequest<C>, &Context) -> Result<QueryResponse>,
        request: &str,
        context: &Context,
    ) -> Result<String> {
        call_webhook(hook, request, context)
    }

    fn call_webhook<In: DeserializeOwned, Out: Serialize>(
        hook: impl FnOnce(In, &Context) -> Result<Out>,
        request: &str,
        context: &Context,
    ) -> Result<String> {
        // Only the rule's `config` can be at fault. A rejection would blame the user, whatever the `failurePolicy`.
        let misfit = |cause| Error::Retry(format!("the request does not fit the hook's types: {cause}"));
        Ok(serde_json::to_string(&hook(super::parse(request).map_err(misfit)?, context)?)?)
    }
}

/// An error names the field at fault.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // Keeping track of the path is slow, so it is done only once the text is known not to fit.
    if let Ok(parsed) = serde_json::from_str(text) {
        return Ok(parsed);
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
        let position = format!(" at line {} column {}", error.inner().line(), error.inner().column());
        error.to_string().trim_end_matches(&position).to_owned()
    })
}
