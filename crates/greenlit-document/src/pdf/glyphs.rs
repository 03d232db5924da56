//! Following a page's commands to the glyphs that it draws, as section 9.4 of ISO 32000 says.

use std::collections::HashMap;
use std::rc::Rc;

use hayro_font::hayro_syntax::content::UntypedIter;
use hayro_font::hayro_syntax::object::{self, Array, Dict, Name, Object, Stream};
use hayro_font::hayro_syntax::page::Resources;
use hayro_font::kurbo::{Affine, Point, Vec2};

use super::fonts::{Fonts, Typeface};

/// Of forms within forms.
const MAX_DEPTH: usize = 32;
/// Widths and the steps of `TJ` are in these.
const UNITS_PER_EM: f64 = 1000.0;

#[derive(Clone)]
pub struct Glyph {
    pub text: String,
    pub start: Point,
    /// Of length 1, along its line.
    pub direction: Vec2,
    pub width: f64,
    /// The font's, on the page.
    pub size: f64,
}

/// What `q` saves, as far as text needs it.
#[derive(Clone)]
pub struct State<'a> {
    to_page: Affine,
    typeface: Option<Rc<Typeface<'a>>>,
    size: f64,
    letter_spacing: f64,
    word_spacing: f64,
    stretch: f64,
    leading: f64,
    rise: f64,
}

impl State<'_> {
    pub fn at(to_page: Affine) -> Self {
        Self {
            to_page,
            typeface: None,
            size: 1.0,
            letter_spacing: 0.0,
            word_spacing: 0.0,
            stretch: 1.0,
            leading: 0.0,
            rise: 0.0,
        }
    }
}

/// Where the next glyph goes, and where its line began.
#[derive(Default)]
struct Pen {
    now: Affine,
    line: Affine,
}

impl Pen {
    fn at(line: Affine) -> Self {
        Self { now: line, line }
    }

    fn next_line(&mut self, x: f64, y: f64) {
        *self = Self::at(self.line * Affine::translate((x, y)));
    }

    /// Along the line, which in a vertical font runs down.
    fn advance(&mut self, state: &State<'_>, distance: f64) {
        let is_vertical = state
            .typeface
            .as_ref()
            .is_some_and(|typeface| !typeface.font.is_horizontal());
        self.now *= Affine::translate(if is_vertical {
            (0.0, distance)
        } else {
            (distance * state.stretch, 0.0)
        });
    }
}

/// One page. A method gives `None` where part of it cannot be read.
pub struct Canvas<'f, 'a> {
    fonts: &'f mut Fonts<'a>,
    pub glyphs: Vec<Glyph>,
    /// Where each text was drawn, by the square of a grid that it falls in.
    drawn: HashMap<(String, i64, i64), Point>,
    /// For each open stretch of marked content, what it says that its glyphs read as, and the first
    /// of those.
    marks: Vec<Option<(String, usize)>>,
    depth: usize,
}

impl<'f, 'a> Canvas<'f, 'a> {
    pub fn new(fonts: &'f mut Fonts<'a>) -> Self {
        Self {
            fonts,
            glyphs: Vec::new(),
            drawn: HashMap::new(),
            marks: Vec::new(),
            depth: 0,
        }
    }

    pub fn draw(
        &mut self,
        commands: &[u8],
        resources: &Resources<'a>,
        mut state: State<'a>,
    ) -> Option<()> {
        let mut saved = Vec::new();
        let mut pen = Pen::default();
        let mut commands = UntypedIter::new(commands);
        while let Some(command) = commands.next() {
            let number = |operand: &Object<'_>| {
                if let Object::Number(number) = operand {
                    Some(number.as_f64())
                } else {
                    None
                }
            };
            let numbers: Vec<f64> = command.operands().filter_map(number).collect();
            let first = command.operands().next();
            let last = command.operands().last();
            match (&**command.operator, &numbers[..], first, last) {
                (b"q", ..) => saved.push(state.clone()),
                (b"Q", ..) => state = saved.pop().unwrap_or(state),
                (b"cm", &[a, b, c, d, e, f], ..) => {
                    state.to_page *= Affine::new([a, b, c, d, e, f])
                }
                (b"BT", ..) => pen = Pen::default(),
                (b"Tm", &[a, b, c, d, e, f], ..) => pen = Pen::at(Affine::new([a, b, c, d, e, f])),
                (b"Td", &[x, y], ..) => pen.next_line(x, y),
                (b"TD", &[x, y], ..) => {
                    state.leading = -y;
                    pen.next_line(x, y);
                }
                (b"T*", ..) => pen.next_line(0.0, -state.leading),
                (b"Tc", &[spacing], ..) => state.letter_spacing = spacing,
                (b"Tw", &[spacing], ..) => state.word_spacing = spacing,
                (b"Tz", &[percent], ..) => state.stretch = percent / 100.0,
                (b"TL", &[leading], ..) => state.leading = leading,
                (b"Ts", &[rise], ..) => state.rise = rise,
                (b"Tf", &[size], Some(Object::Name(name)), _) => {
                    state.size = size;
                    state.typeface = resources
                        .get_font(name)
                        .map_or(self.fonts.usual(), |font| self.fonts.load(&font));
                }
                (b"gs", _, Some(Object::Name(name)), _) => {
                    let font = resources
                        .get_ext_g_state(name)
                        .and_then(|given| given.get::<Array<'_>>(b"Font"));
                    if let Some(mut parts) = font.map(|font| font.flex_iter()) {
                        state.typeface = self.fonts.load(&parts.next()?);
                        state.size = parts.next::<f32>()?.into();
                    }
                }
                (b"Tj", _, _, Some(Object::String(codes))) => {
                    self.show(codes.as_bytes(), &state, &mut pen)?
                }
                (b"'" | b"\"", spacings, _, Some(Object::String(codes))) => {
                    if let &[word, letter] = spacings {
                        state.word_spacing = word;
                        state.letter_spacing = letter;
                    }
                    pen.next_line(0.0, -state.leading);
                    self.show(codes.as_bytes(), &state, &mut pen)?;
                }
                (b"TJ", _, _, Some(Object::Array(parts))) => {
                    for part in parts.iter::<Object<'_>>() {
                        match part {
                            Object::String(codes) => {
                                self.show(codes.as_bytes(), &state, &mut pen)?
                            }
                            Object::Number(back) => {
                                pen.advance(&state, -back.as_f64() / UNITS_PER_EM * state.size)
                            }
                            _ => {}
                        }
                    }
                }
                (b"Do", _, Some(Object::Name(name)), _) => {
                    let is_form = |stream: &Stream<'_>| {
                        stream
                            .dict()
                            .get::<Name<'_>>(b"Subtype")
                            .is_some_and(|kind| &*kind == b"Form")
                    };
                    if let Some(form) = resources.get_x_object(name).filter(is_form) {
                        self.draw_form(&form, resources, state.clone())?;
                    }
                }
                (b"BMC" | b"BDC", _, _, properties) => self.begin_mark(properties, resources),
                (b"EMC", ..) => self.end_mark(),
                _ => {}
            }
        }
        Some(())
    }

    fn draw_form(
        &mut self,
        form: &Stream<'a>,
        inherited: &Resources<'a>,
        mut state: State<'a>,
    ) -> Option<()> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        if let Some(matrix) = form.dict().get::<[f32; 6]>(b"Matrix") {
            state.to_page *= Affine::new(matrix.map(f64::from));
        }
        let own = form.dict().get(b"Resources").map(Resources::new);
        self.depth += 1;
        self.draw(
            &form.decoded_data().ok()?,
            own.as_ref().unwrap_or(inherited),
            state,
        )?;
        self.depth -= 1;
        Some(())
    }

    fn show(&mut self, codes: &[u8], state: &State<'a>, pen: &mut Pen) -> Option<()> {
        let mut at = 0;
        while at < codes.len() {
            let typeface = state.typeface.as_ref()?;
            let code = typeface.font.read_code(codes, at);
            at += usize::from(code.len).max(1);
            let advance = typeface.font.code_advance(code) / UNITS_PER_EM;
            let place = state.to_page
                * pen.now
                * Affine::new([
                    state.size * state.stretch,
                    0.0,
                    0.0,
                    state.size,
                    0.0,
                    state.rise,
                ]);
            let start = place * Point::ZERO;
            let mut along = place * Point::new(1.0, 0.0) - start;
            let mut across = place * Point::new(0.0, 1.0) - start;
            if !typeface.font.is_horizontal() {
                (along, across) = (-across, along);
            }
            let width = advance.hypot() * along.hypot();
            // A Type 3 font has units of its own, so its size may say nothing.
            let size = (along.cross(across).abs() / along.hypot()).max(if advance.x > 4.0 {
                2.0 * width
            } else {
                0.0
            });
            self.add(Glyph {
                text: typeface.text_of(code),
                start,
                direction: along.normalize(),
                width,
                size,
            });
            let word_spacing = if code.len == 1 && code.value == u32::from(b' ') {
                state.word_spacing
            } else {
                0.0
            };
            pen.advance(
                state,
                (advance.x + advance.y) * state.size + state.letter_spacing + word_spacing,
            );
        }
        Some(())
    }

    fn add(&mut self, glyph: Glyph) {
        if glyph.size.is_normal() && glyph.direction.is_finite() && !self.is_a_copy(&glyph) {
            self.glyphs.push(glyph);
        }
    }

    /// A glyph is drawn twice in nearly one place to give it an outline or a shadow, or to make it
    /// bold.
    fn is_a_copy(&mut self, glyph: &Glyph) -> bool {
        let near = glyph.width * 0.4;
        // A font that gives no widths has all of a string's glyphs in one place.
        if !near.is_normal() {
            return false;
        }
        // The four squares around the nearest corner hold all that is near.
        let [x, y] = [glyph.start.x, glyph.start.y].map(|place| place / (2.0 * near));
        let square = |x: f64, y: f64| (glyph.text.clone(), x.floor() as i64, y.floor() as i64);
        let around = [(-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)];
        let mut earlier = around
            .into_iter()
            .filter_map(|(right, up)| self.drawn.get(&square(x + right, y + up)));
        let is_a_copy = earlier.any(|earlier| earlier.distance(glyph.start) < near);
        self.drawn.entry(square(x, y)).or_insert(glyph.start);
        is_a_copy
    }

    fn begin_mark(&mut self, properties: Option<&Object<'_>>, resources: &Resources<'a>) {
        let actual = match properties {
            Some(Object::Dict(properties)) => text_at(properties, b"ActualText"),
            Some(Object::Name(name)) => resources
                .properties
                .get(name)
                .and_then(|named| text_at(&named, b"ActualText")),
            _ => None,
        };
        self.marks
            .push(actual.map(|text| (text, self.glyphs.len())));
    }

    fn end_mark(&mut self) {
        let Some((text, first)) = self.marks.pop().flatten() else {
            return;
        };
        let replaced = self.glyphs.split_off(first.min(self.glyphs.len()));
        if let Some(head) = replaced.first() {
            let ends = replaced
                .iter()
                .map(|glyph| (glyph.start - head.start).dot(head.direction) + glyph.width);
            self.glyphs.push(Glyph {
                text,
                width: ends.fold(0.0, f64::max),
                ..head.clone()
            });
        }
    }
}

/// A text string is in UTF-16 or UTF-8 after a byte order mark. Otherwise its letters are those of
/// Latin-1.
pub fn text_at(dictionary: &Dict<'_>, key: &[u8]) -> Option<String> {
    let string = dictionary.get::<object::String<'_>>(key)?;
    Some(match encoding_rs::Encoding::for_bom(string.as_bytes()) {
        Some((encoding, _)) => encoding.decode(string.as_bytes()).0.into_owned(),
        None => encoding_rs::mem::decode_latin1(string.as_bytes()).into_owned(),
    })
}
