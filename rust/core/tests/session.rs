//! What a session promises of every method: strict settings, named state and harmless stops.

mod common;

use common::*;
use evoae_core::Error;
use evoae_core::compute::threads::Stop;
use evoae_core::network::Network;
use evoae_core::network::activation::Activation::{Linear, Relu};
use evoae_core::network::rows::{Examples, Matrix};
use evoae_core::train::session::{Session, Splits};
use evoae_core::train::settings::Settings;
use evoae_core::train::state::{Saved, Tensor};
use serde_json::{Value, json};

const WIDTHS: [usize; 3] = [70, 45, 70];

fn splits(rows: &[f32]) -> Splits<'_> {
    let examples =
        |values| Examples { inputs: Matrix { values, columns: WIDTHS[0] }, targets: None };
    Splits { train: examples(rows), validation: examples(&rows[..WIDTHS[0]]) }
}

fn session(settings: &Value, rows: &[f32]) -> Session {
    let (network, settings) = (Network::new(&WIDTHS, &[Relu, Linear]), settings.clone());
    let settings = serde_json::from_value(settings).unwrap();
    Session::new(network.unwrap(), settings, splits(rows).train, None, None).unwrap()
}

/// A new session that takes up the state of another.
fn resumed(old: &mut Session, settings: &Value, rows: &[f32]) -> Session {
    let (state, mut new) = (old.save(), session(settings, rows));
    let saved: Saved = (state.iter())
        .map(|(name, tensor)| match tensor {
            Tensor::Matrix(values, columns) => (*name, Tensor::Matrix(&values[..], *columns)),
            Tensor::Numbers(values) => (*name, Tensor::Numbers(&values[..])),
        })
        .collect();
    new.restore(old.progress.clone(), &saved).unwrap();
    new
}

#[test]
fn an_unknown_key_is_refused_at_every_level() {
    for method in methods() {
        let own = format!("/method/{}", method.as_object().unwrap().keys().next().unwrap());
        let sound = settings(method);
        assert!(serde_json::from_value::<Settings>(sound.clone()).is_ok());
        for place in ["", "/start", "/disturbance", "/stopping", &own] {
            let mut wrong = sound.clone();
            wrong.pointer_mut(place).unwrap()["stray"] = json!(1);
            let refusal = serde_json::from_value::<Settings>(wrong).err().unwrap();
            assert!(refusal.to_string().contains("stray"), "{place}: {refusal}");
        }
    }
}

#[test]
fn stored_genomes_have_a_row_per_input_and_then_the_biases() {
    let rows = values(50 * WIDTHS[0], 1.0, 0);
    let mut session = session(&settings(methods()[2].clone()), &rows);
    let wanted: Vec<f32> = (session.network.layers.iter())
        .flat_map(|layer| (0..=layer.inputs).map(move |input| (layer, input)))
        .flat_map(|(layer, input)| (0..layer.outputs).map(move |output| layer.gene(input, output)))
        .map(|gene| session.best[gene])
        .collect();
    let genes = wanted.len();
    assert_eq!(session.save()[0], ("best", Tensor::Matrix(wanted, genes)));
}

#[test]
fn a_run_that_is_stopped_at_any_point_of_a_generation_resumes_to_the_same_bits() {
    let rows = values(2100 * WIDTHS[0], 0.5, 0);
    let ([ssga, genewise, adam], [selected, rounded]) = (methods(), with_levels(3));
    // On so many rows, a sweep can be undone and backpropagation goes in two parts.
    for (method, batch, budget) in [
        (ssga, 40, 7),
        (genewise.clone(), 140, 7),
        (genewise, 2060, 3),
        (adam, 1030, 3),
        (selected, 140, 7),
        (rounded, 40, 3),
    ] {
        let mut settings = settings(method.clone());
        settings["batch_size"] = json!(batch);
        settings["stopping"] = json!({"generations": budget});
        let run = |session: &mut Session, stop| session.advance(splits(&rows), f64::MAX, 9, &stop);
        let (mut whole, mut stopped_in) = (session(&settings, &rows), [0; 8]);
        run(&mut whole, Stop::default()).unwrap();
        let wanted = whole.save();
        for looks in 0.. {
            let mut broken = session(&settings, &rows);
            match run(&mut broken, Stop::after(looks)) {
                Err(Error::Stopped) => stopped_in[broken.progress.now.generation as usize] += 1,
                ended => {
                    ended.unwrap();
                    break;
                }
            }
            let mut resumed = resumed(&mut broken, &settings, &rows);
            run(&mut resumed, Stop::default()).unwrap();
            assert!(resumed.save() == wanted, "{method} after {looks} looks");
            assert_eq!(resumed.progress.now.evaluations, whole.progress.now.evaluations);
            assert_eq!(resumed.progress.history.len(), whole.progress.history.len());
        }
        assert!(stopped_in[..budget].iter().all(|&stops| stops > 2), "{method}: {stopped_in:?}");
    }
}
