//! SVG plots: one for each measure along each swept axis.

use std::error::Error;
use std::fs;
use std::path::Path;

use plotters::prelude::*;

use super::report::{key, readable};
use super::row::{Figure, MEASURES, Measure};
use super::scale::Scale;
use super::{Axis, Report};

const FONT: &str = "sans-serif";
const CHART: (u32, u32) = (760, 440);
const LEGEND_LINE: u32 = 22;
/// Okabe and Ito's colours, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// The rows that differ only along the plot's axis.
struct Series {
    label: String,
    points: Vec<(f64, Figure)>,
}

impl Report {
    /// With nothing swept, each row is one point above its number of subscriptions.
    pub(crate) fn plot(&self, folder: &Path) -> Result<(), String> {
        let axes = Some(self.swept()).filter(|axes| !axes.is_empty()).unwrap_or(vec![Axis::Subscriptions]);
        for (axis, measure) in axes.iter().flat_map(|&axis| MEASURES.iter().map(move |it| (axis, it))) {
            let series = self.series(axis, measure);
            let Some(title) = measure.title.filter(|_| !series.is_empty()) else { continue };
            let path = folder.join(format!("{}-by-{}.svg", measure.key, key(axis)));
            draw(&series, [axis.name(), title], &self.provenance())
                .and_then(|svg| Ok(fs::write(&path, svg)?))
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        Ok(())
    }

    fn series(&self, axis: Axis, measure: &Measure) -> Vec<Series> {
        let mut all: Vec<Series> = Vec::new();
        for row in &self.rows {
            let Some(point) = row.point.value(axis).zip((measure.of)(row)) else { continue };
            let mut rest = row.point.clone();
            rest.swept.retain(|&(other, _)| other != axis);
            let label = format!("{}: {}", rest.label(), row.engine);
            match all.iter_mut().find(|series| series.label == label) {
                Some(series) => series.points.push(point),
                None => all.push(Series { label, points: vec![point] }),
            }
        }
        all.iter_mut().for_each(|series| series.points.sort_by(|a, b| a.0.total_cmp(&b.0)));
        all
    }
}

fn draw(all: &[Series], [x_title, y_title]: [&str; 2], footnote: &str) -> Result<String, Box<dyn Error>> {
    let points = || all.iter().flat_map(|series| &series.points);
    let x = Scale::over(&points().map(|&(x, _)| x).collect::<Vec<_>>());
    let y = Scale::over(&points().flat_map(|(_, figure)| [figure.low, figure.high]).collect::<Vec<_>>());
    let tick = |&value: &f64| if value.fract() == 0.0 { readable(value) } else { value.to_string() };

    let mut svg = String::new();
    let size = (CHART.0, CHART.1 + LEGEND_LINE * (all.len() as u32 + 2));
    let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    page.fill(&WHITE)?;
    let (top, legend) = page.split_vertically(CHART.1);
    let mut chart = ChartBuilder::on(&top)
        .margin(16)
        .margin_right(44)
        .x_label_area_size(48)
        .y_label_area_size(92)
        .build_cartesian_2d(x.clone(), y.clone())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.12))
        .x_desc(x.describe(x_title))
        .y_desc(y.describe(y_title))
        .x_label_formatter(&tick)
        .y_label_formatter(&tick)
        .label_style((FONT, 16))
        .axis_desc_style((FONT, 18))
        .draw()?;

    let line_at = |place: usize| (LEGEND_LINE as usize * place + 10) as i32;
    for (place, Series { label, points }) in all.iter().enumerate() {
        let colour = COLOURS[place % COLOURS.len()];
        // Once the colours run out, the marks grow and are hollow.
        let lap = (place / COLOURS.len()) as i32;
        let (radius, mark) = (3 + 2 * lap, if lap == 0 { colour.filled() } else { colour.into() });
        let medians = || points.iter().map(|&(x, figure)| (x, figure.median));
        chart.draw_series(LineSeries::new(medians(), colour.stroke_width(2)))?;
        chart.draw_series(
            points.iter().map(|&(x, it)| PathElement::new([(x, it.low), (x, it.high)], colour)),
        )?;
        chart.draw_series(medians().map(|point| Circle::new(point, radius, mark)))?;

        let y = line_at(place);
        legend.draw(&PathElement::new([(108, y), (138, y)], colour.stroke_width(2)))?;
        legend.draw(&Circle::new((123, y), radius, mark))?;
        legend.draw(&Text::new(label.as_str(), (146, y - 6), (FONT, 16)))?;
    }
    legend.draw(&Text::new(
        footnote,
        (108, line_at(all.len())),
        (FONT, 13).into_font().color(&BLACK.mix(0.6)),
    ))?;
    page.present()?;
    drop((chart, legend));
    drop((top, page));
    Ok(svg)
}
