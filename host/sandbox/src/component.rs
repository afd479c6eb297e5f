//! Calls a component that implements wit/controller.wit.

use wasmcontroller_core::hook::call::{HookError, HookName};
use wasmtime::{
    Result, Store,
    component::{ComponentExportIndex, InstancePre},
    error::Context,
};

use crate::{
    guest::{CallContext, ComponentState, ControllerPre, Failure, LookupClient},
    program::{Operation, Reply},
};

const DISPATCH_INTERFACE: &str = "wasmcontroller:controller/dispatch@1.0.0";

pub struct Component {
    controller: ControllerPre<ComponentState>,
    /// The function `dispatch.call`, which the world `controller` lacks and `operator` has.
    dispatch: Option<ComponentExportIndex>,
}

impl Component {
    pub fn new(linked: InstancePre<ComponentState>) -> Result<Self> {
        let interface = linked.component().get_export_index(None, DISPATCH_INTERFACE);
        let dispatch = interface.and_then(|interface| linked.component().get_export_index(Some(&interface), "call"));
        let controller = ControllerPre::new(linked)
            .context("this component is not of the world wasmcontroller:controller/controller@1.0.0")?;
        Ok(Self { controller, dispatch })
    }

    pub fn exports_dispatch(&self) -> bool {
        self.dispatch.is_some()
    }

    pub async fn run(&self, operation: Operation, context: &CallContext, lookups: LookupClient) -> Result<Reply> {
        let mut store = context.component_store(self.controller.engine(), lookups);
        let result = match operation {
            Operation::Call { hook, request } if hook.is_webhook() => self.dispatch(&mut store, hook, &request).await?,
            operation => self.reconcile(&mut store, operation).await?,
        };
        Ok(result.map_err(|failure| match failure {
            Failure::Retry(message) => HookError::Retry(message).into(),
            Failure::Reject(message) => HookError::Reject(message).into(),
        }))
    }

    /// Uses the interface `reconcile`, which every component has.
    async fn reconcile(
        &self,
        store: &mut Store<ComponentState>,
        operation: Operation,
    ) -> Result<Result<String, Failure>> {
        let instance = self.controller.instantiate_async(&mut *store).await?;
        let hooks = instance.wasmcontroller_controller_reconcile();
        match operation {
            Operation::ListHooks => Ok(Ok(serde_json::to_string(&hooks.call_implemented(store).await?)?)),
            Operation::Call { hook: HookName::Finalize, request } => hooks.call_finalize(store, &request).await,
            Operation::Call { request, .. } => hooks.call_sync(store, &request).await,
        }
    }

    async fn dispatch(
        &self,
        store: &mut Store<ComponentState>,
        hook: HookName,
        request: &str,
    ) -> Result<Result<String, Failure>> {
        let Some(export) = &self.dispatch else { wasmtime::bail!("it does not export {DISPATCH_INTERFACE}") };
        let instance = self.controller.instance_pre().instantiate_async(&mut *store).await?;
        let call = instance.get_typed_func::<(&str, &str), (Result<String, Failure>,)>(&mut *store, export)?;
        let (result,) = call.call_async(store, (hook.as_str(), request)).await?;
        Ok(result)
    }
}
