//! Lines and points on a pair of axes.

use plotters::prelude::{SeriesLabelPosition::*, *};

use super::{Area, Error, FONT, Scale};

struct Trace {
    name: String,
    points: Vec<(f64, f64)>,
    joined: bool,
}

/// Lines and points on a pair of axes. Points that the axes cannot show are left out.
#[derive(Default)]
pub struct Chart {
    texts: [String; 3],
    traces: Vec<Trace>,
    logarithmic: bool,
    square: bool,
}

impl Chart {
    /// An empty chart with a title and the names of its axes.
    pub fn new(title: &str, x: &str, y: &str) -> Self {
        Self { texts: [title, x, y].map(String::from), ..Self::default() }
    }

    /// Makes the vertical axis logarithmic, if the values span more than a factor of ten.
    pub fn logarithmic(self) -> Self {
        Self { logarithmic: true, ..self }
    }

    /// Makes the chart as wide as it is high.
    pub fn square(self) -> Self {
        Self { square: true, ..self }
    }

    /// Adds a line. A `name` that is not empty goes into the legend.
    pub fn line(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.traces.push(Trace { name: name.into(), points: points.into_iter().collect(), joined: true });
        self
    }

    /// Adds separate points.
    pub fn points(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.traces.push(Trace { name: name.into(), points: points.into_iter().collect(), joined: false });
        self
    }

    fn shown(trace: &Trace, logarithmic: bool) -> impl Iterator<Item = (f64, f64)> {
        let points = trace.points.iter().map(move |&(x, y)| (x, if logarithmic { y.log10() } else { y }));
        points.filter(|(x, y)| x.is_finite() && y.is_finite())
    }

    pub(super) fn draw(&self, area: &Area) -> Result<(), Error> {
        let decades = Scale::covering(self.traces.iter().flat_map(|trace| Self::shown(trace, true)).map(|p| p.1), 0.0);
        let logarithmic = self.logarithmic && (decades.ends[1] - decades.ends[0]) * decades.unit > 1.0;
        let all = || self.traces.iter().flat_map(|trace| Self::shown(trace, logarithmic));
        let (x, mut y) = (Scale::covering(all().map(|p| p.0), 0.03), Scale::covering(all().map(|p| p.1), 0.05));
        let mut ticks = 8;
        if logarithmic {
            y = Scale { unit: 1.0, ends: [(y.ends[0] * y.unit).floor(), (y.ends[1] * y.unit).ceil()] };
            ticks = 10.min((y.ends[1] - y.ends[0]) as usize + 1);
        }
        let (width, height) = area.dim_in_pixel();
        let side = if self.square { (width - height) / 2 } else { 0 };
        let mut chart = ChartBuilder::on(&area.margin(10, 10, 10 + side, 20 + side))
            .caption(&self.texts[0], (FONT, 20))
            .x_label_area_size(46)
            .y_label_area_size(76)
            .build_cartesian_2d(x.range(), y.range())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 15))
            .x_labels(8)
            .y_labels(ticks)
            .x_label_formatter(&|&tick| x.label(tick))
            .y_label_formatter(&|&tick| if logarithmic { super::label(10f64.powf(tick)) } else { y.label(tick) })
            .x_desc(&self.texts[1])
            .y_desc(&self.texts[2])
            .draw()?;
        for (trace, colour) in self.traces.iter().zip(colorous::CATEGORY10.iter().cycle()) {
            let colour = RGBColor(colour.r, colour.g, colour.b);
            let points = Self::shown(trace, logarithmic).map(|(a, b)| (a / x.unit, b / y.unit));
            let drawn = match trace.joined {
                true => chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?,
                false => chart.draw_series(points.map(|point| Circle::new(point, 3, colour.filled())))?,
            };
            if !trace.name.is_empty() {
                drawn
                    .label(&trace.name)
                    .legend(move |(a, b)| Rectangle::new([(a, b - 2), (a + 18, b + 2)], colour.filled()));
            }
        }
        if self.traces.iter().any(|trace| !trace.name.is_empty()) {
            // The legend goes to the corner that has the fewest points.
            let corners = [(1, 1, UpperRight), (1, 0, LowerRight), (0, 1, UpperLeft), (0, 0, LowerLeft)];
            let near = |scale: Scale, end: usize, value: f64| {
                (value / scale.unit - scale.ends[end]).abs() < 0.3 * (scale.ends[1] - scale.ends[0])
            };
            let crowd = |i, j| all().filter(|&(a, b)| near(x, i, a) && near(y, j, b)).count();
            let corner = corners.into_iter().min_by_key(|&(i, j, _)| crowd(i, j)).map_or(UpperRight, |corner| corner.2);
            let mut legend = chart.configure_series_labels();
            legend.position(corner).label_font((FONT, 15)).background_style(WHITE.mix(0.85)).draw()?;
        }
        Ok(())
    }
}
