// What the table teaches: the rules, why a card is refused, hints and reviews.
// A card such as Q♠ is drawn as a chip. What a move is for is worded in agents/purposes.toml.

import { SUITS, accusative, card, decimal, list } from "./grammar.js";

const percent = (share) => `%${Math.round(share * 100)}`;
const inDeals = (what) => (share, other) => `${what} ${percent(other)} yerine ${percent(share)} olur`;
const worth = (count) => (count < 0 ? `${-count} puan siler` : `${count} puan yazar`);
const PASSES = { left: "sola", right: "sağa", across: "karşıya", hold: "değişim yok" };
const resets = ({ reset_totals: table }) =>
  Object.entries(table).map(([from, to]) => `Bir turda aldığın puanla toplamın tam ${from} olursa ${to} sayılır.`);

export default {
  decimal,
  percent,

  rules: "Kurallar",
  rulesOf: (game) => `${game}: nasıl oynanır?`,
  rulebook: (rules) => ({
    Amaç: [
      "Olabildiğince az puan al.",
      `Biri ${rules.match_points} puana ulaşınca oyun biter; puanı en düşük olan kazanır.`,
      rules.tie_break && "En düşük puanda eşitlik varsa oyun, eşitlik bozulana kadar sürer.",
      ...resets(rules),
    ],
    Puanlar: [
      rules.heart_points === "rank"
        ? "Aldığın her kupa değeri kadar puan yazar: sayılar kendi değeri, vale 11, kız 12, papaz 13, as 14."
        : "Aldığın her kupa 1 puan yazar.",
      `Maça kızı ${worth(rules.queen_points)}.`,
      rules.jack_points && `Karo valesi ${worth(rules.jack_points)}.`,
      rules.no_tricks_points && `Hiç el almamak ${worth(rules.no_tricks_points)}.`,
    ],
    "Kart değişimi": [
      rules.passing && rules.pass_cycle.some((direction) => direction !== "hold")
        ? `Turun başında herkes üç kart verir. Turların sırası şöyledir ve hep yinelenir: ${rules.pass_cycle.map((direction) => PASSES[direction]).join(", ")}.`
        : "Kart verilmez.",
    ],
    Eller: [
      `İlk eli, sinek ikilisi kimdeyse ${rules.lead_any_club ? "istediği bir sinekle" : "o kartla"} açar.`,
      "Elinde varsa yerdeki renkten atmalısın; yoksa istediğin kartı atarsın.",
      "Açılan rengin en büyüğünü atan eli alır ve yeni eli açar. En büyük kart astır.",
      rules.clean_first_trick && "Başka kartın varsa ilk elde kupa ya da maça kızı atamazsın.",
    ],
    "Kupayla açmak": rules.must_break_hearts
      ? [
          `Bir kupa${rules.queen_breaks_hearts ? " ya da maça kızı" : ""} atılmadan eli kupayla açamazsın.`,
          `Elinde yalnızca kupa${rules.lead_hearts_instead_of_queen ? " ve maça kızı" : ""} kaldıysa açabilirsin.`,
        ]
      : ["İlk elden sonra istediğin zaman kupayla açabilirsin."],
    "Kafa atmak": [
      {
        add: "Bütün kupaları ve maça kızını alırsan bu puanlar sana değil, öteki oyuncuların her birine yazılır.",
        subtract: "Bütün kupaları ve maça kızını alırsan bu puanlar senin puanından silinir.",
        choose:
          "Bütün kupaları ve maça kızını alırsan bu puanlar öteki oyuncuların her birine yazılır. Böylece oyun sen kazanamadan bitecekse puanlar onlara yazılmaz, senden silinir.",
        none: "Kafa atılmaz: bütün ceza kartlarını alsan da hepsi sana yazılır.",
      }[rules.moon],
    ],
  }),

  refusals: {
    full_pass: () => "Üç kart verilir. Önce birini geri bırak",
    first_lead: (rules) => `İlk el ${rules.lead_any_club ? "sinekle" : "sinek ikilisiyle"} açılır`,
    follow_suit: (_, [, suit]) => `Elinde ${SUITS[suit]} varken ${SUITS[suit]} atmalısın`,
    hearts_unbroken: () => "Kupa kırılmadan eli kupayla açamazsın",
    clean_first_trick: () => "İlk elde kupa ya da maça kızı atılmaz",
  },

  hint: "İpucu",
  hintPlay: (name) => `İpucu: ${accusative(card(name))} at`,
  hintPass: (cards) => `İpucu: ${list(cards.map((name) => accusative(card(name))))} ver`,
  suggested: "ipucunun seçimi",
  likes: (share) => `ipucuna göre ${share}`,
  sharesLegend: "Sayılar, botun o kartı atma ihtimalini gösterir.",
  asGood: "hemen hemen aynı",
  legends: { points: "Kartlarda: fazladan puan", win_chance: "Kartlarda: kazanma şansındaki düşüş, %" },
  closeChoice: "Öteki seçenekler de buna yakın.",
  expect: (mean) => `Bu turda ortalama ${Math.round(mean)} puan alırsın.`,
  alternative: (cards, replaced) => (replaced ? `${replaced} yerine ${cards} vermek` : `${cards} atmak`),
  wouldCost: (loss) => `yaklaşık ${decimal(loss)} puana mal olur`,
  wouldRisk: (chance, best) => `oyunu kazanma şansını ${percent(best)} yerine ${percent(chance)} yapar`,
  events: {
    takes_queen: inDeals("maça kızını alma ihtimalin"),
    pays_for_queen: inDeals("maça kızını alıp kafa atamama ihtimalin"),
    takes_jack: inDeals("karo valesini alma ihtimalin"),
    takes_trick: inDeals("eli alma ihtimalin"),
    shoots_moon: inDeals("kafa atma ihtimalin"),
    rival_shoots_moon: inDeals("bir rakibin kafa atma ihtimali"),
    wins_match: inDeals("oyunu bu turda kazanma ihtimalin"),
    loses_match: inDeals("oyunu bu turda kaybetme ihtimalin"),
  },
  means: {
    own_points: (mean, other) => `ortalama puanın ${decimal(other)} yerine ${decimal(mean)} olur`,
    rival_points: (mean, other) => `en az puanlı rakibin ortalama puanı ${decimal(other)} yerine ${decimal(mean)} olur`,
  },

  review: "İncele",
  reviewOf: (number) => `${number}. turun incelemesi`,
  reviewing: "Kararların inceleniyor…",
  costliest: "Sana en pahalıya gelen kararlar, en kötüsü başta. Kayıplar ortalamadır; yalnızca o an görebildiklerine göre hesaplandı.",
  wellPlayed: "İyi oynadın.",
  noMistakes: (count) => `${count} kararında belirgin bir hata yok.`,
  hardHand: (score) => `Aldığın ${score} puan kartların dağılışından ya da ölçülemeyecek kadar küçük hatalardan geldi.`,
  matchWasGone: "Oyun, bu tur başlamadan hemen hemen kaybedilmişti.",
  matchLost: "Oyun bu turla bitti ve kaybettin.",
  trickNumber: (number) => `${number}. el`,
  thePass: (direction) => `Değişim: ${direction}`,
  cost: (loss) => `${decimal(loss)} puan kayıp`,
  chanceLost: (share) => `oyunu kazanma şansı −${percent(share)}`,
  withYours: (event) => `Senin seçiminle ${event}.`,
  moreThanAHand: (most) => `Bu, bir turdaki ${most} puandan fazla; çünkü ötekilerin kurtulduğu puanlar da sayılır.`,
  youPlayed: "Attığın",
  youPassed: "Verdiklerin",
  better: "Daha iyisi",
  onTheTable: "Yerde",
};
