//! Takes a whole link from the cache, or makes it and keeps it there.

use super::cache::{Cache, Key};
use super::fingerprint;
use crate::cli::options::Emit;
use crate::diagnostics::{Error, Result};
use crate::pipeline::{self, Inputs, Product};
use crate::session::Session;
use crate::target::Tool;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A whole link in the cache.
#[derive(Serialize, Deserialize)]
struct Remembered {
    /// Each device library that the link looked for, and what it found.
    libraries: Vec<(Tool, Option<u128>)>,
    outputs: Vec<(Emit, ByteBuf)>,
}

pub fn link_or_recall(session: &Session, inputs: &Inputs) -> Result<Product> {
    let cache = Cache::open(session.options, session.llvm);
    let is_plain = !session.inspects_output() && session.options.inspect.why_live.is_empty();
    let whole = cache.as_ref().filter(|_| is_plain);
    let whole = session.timeline.phase("hash inputs", || {
        whole.map(|cache| Ok::<_, Error>((cache, key_of(session, inputs, cache)?))).transpose()
    })?;
    let is_current = |link: &Remembered| {
        link.libraries.iter().all(|(tool, found)| inputs.libraries.fingerprint(*tool) == *found)
    };
    if let Some(link) = whole.as_ref().and_then(|(cache, key)| cache.get(key)).filter(is_current) {
        log::info!("the whole link was found in the cache");
        return Ok(Product {
            outputs: link.outputs.into_iter().map(|(kind, bytes)| (kind, bytes.into_vec())).collect(),
            ..Product::default()
        });
    }
    let product = pipeline::link(session, inputs, cache.as_ref())?;
    // A link that warns is done again, from its cached units, so that it warns again.
    if let Some((cache, key)) = whole.filter(|_| product.warnings.is_empty()) {
        let libraries =
            inputs.libraries.searches().map(|(tool, _)| (tool, inputs.libraries.fingerprint(tool))).collect();
        cache.put(
            &key,
            &Remembered {
                libraries,
                outputs: product.outputs.iter().map(|(kind, bytes)| (*kind, bytes.clone().into())).collect(),
            },
        );
    }
    Ok(product)
}

fn key_of(session: &Session, inputs: &Inputs, cache: &Cache) -> Result<Key> {
    let options = session.options;
    let finisher = Tool::finishing(session.backend).map(|tool| tool.find(&options.tools, session.toolchains));
    let finisher = finisher.transpose()?.flatten().map(|found| fingerprint::of_program(&found.path));
    let symbols = (inputs.export_list, &options.symbols.init_kernel, &options.symbols.fini_kernel);
    let mut key = cache.key("link").with(format!("{:?} {symbols:?} {finisher:?}", options.files.emit));
    for object in inputs.objects {
        key.add(
            [object.is_member, object.is_compiler_builtins(), object.indexed_symbols.is_some()].map(u8::from),
        );
        key.add(object.indexed_symbols.as_deref().unwrap_or_default().join("\0"));
        key.add(object.bytes);
    }
    Ok(key)
}
