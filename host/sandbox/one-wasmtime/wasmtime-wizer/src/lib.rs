//! Wizer for the host's wasmtime, with the part of version 47's interface that componentize-qjs uses.

use wasmtime::{
    Result, Store,
    component::{Instance, Lift},
};
use wasmtime_wizer::{ComponentContext, ComponentInstanceState};

#[derive(Default)]
pub struct Wizer;

impl Wizer {
    pub fn new() -> Self {
        Self
    }

    pub fn instrument_component<'a>(&self, component: &'a [u8]) -> Result<(ComponentContext<'a>, Vec<u8>)> {
        wasmtime_wizer::Wizer::new().instrument_component(component)
    }

    pub async fn snapshot_component(
        &self,
        context: ComponentContext<'_>,
        instance: &mut impl ComponentInstanceState,
    ) -> Result<Vec<u8>> {
        wasmtime_wizer::Wizer::new().snapshot_component(&context, instance).await
    }
}

/// A running component. Wizer reads its memories and globals through getters that it has added as exports.
pub struct WasmtimeWizerComponent<'a, T: 'static> {
    pub store: &'a mut Store<T>,
    pub instance: Instance,
}

impl<T: Send> WasmtimeWizerComponent<'_, T> {
    /// Wizer's trait has no way to return an error, so a failure here panics, which fails the build.
    async fn get<V: Lift + Send + Sync + 'static>(&mut self, interface: &str, getter: &str) -> V {
        let Self { store, instance } = self;
        let interface = instance.get_export_index(&mut **store, None, interface);
        let export = instance.get_export_index(&mut **store, interface.as_ref(), getter);
        let export = export.expect("Wizer asks only for the getters that it added");
        let getter = instance.get_typed_func::<(), (V,)>(&mut **store, export).expect("a getter has this type");
        let (value,) = getter.call_async(&mut **store, ()).await.expect("a getter does not trap");
        value
    }
}

impl<T: Send> ComponentInstanceState for WasmtimeWizerComponent<'_, T> {
    async fn call_func_ret_list_u8(&mut self, interface: &str, getter: &str, read: impl FnOnce(&[u8]) + Send) {
        read(&self.get::<Vec<u8>>(interface, getter).await);
    }

    async fn call_func_ret_s32(&mut self, interface: &str, getter: &str) -> i32 {
        self.get(interface, getter).await
    }

    async fn call_func_ret_s64(&mut self, interface: &str, getter: &str) -> i64 {
        self.get(interface, getter).await
    }

    async fn call_func_ret_f32(&mut self, interface: &str, getter: &str) -> u32 {
        self.get::<f32>(interface, getter).await.to_bits()
    }

    async fn call_func_ret_f64(&mut self, interface: &str, getter: &str) -> u64 {
        self.get::<f64>(interface, getter).await.to_bits()
    }
}
