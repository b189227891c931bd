//! The simulation of a mesh.

use serde_json::json;

use super::Folder;

#[test]
fn a_simulated_mesh_is_set_beside_its_rivals() {
    let folder = Folder::with(&[]);
    let small = "bench mesh --brokers 12 --subscriptions 1 --events 20 --match-rate 0.05";
    let run = folder.run(&format!("{small} --churn 0 --format json")).ok();
    assert_eq!(run.column("scheme"), json!(["mesh", "flooding", "one-tree", "trees"]));
    assert_eq!(run.column("due"), json!([12, 12, 12, 12]));
    assert_eq!(run.column("lost"), json!([0, 0, 0, 0]));
    let messages = run.column("messages_per_event");
    assert!(messages[0].as_f64().unwrap() < 4.0 && messages[1] == 11, "{messages}");

    let [first, second] = [(); 2].map(|()| folder.run(&format!("{small} --churn 0.5")).ok().output);
    assert!(first.contains("a simulated mesh"), "{first}");
    assert_eq!(first, second);

    folder.run("bench mesh --brokers 1").fails(2, "brokers must be a whole number from 2 to 100000, not 1");
    folder.run("bench mesh --churn 1").fails(2, "churn must be a number from 0 to 0.9, not 1");
    folder.run("bench mesh --match-rate 2").fails(2, "match-rate must be a number from 0 to 1, not 2");
}
