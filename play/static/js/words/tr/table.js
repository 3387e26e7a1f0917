import { PLAYERS, SEATS, accusative, card, did, list } from "./grammar.js";

function sharedWin(seats) {
  const names = seats.map((seat, place) => (place ? PLAYERS[seat].toLowerCase() : PLAYERS[seat]));
  return `${list(names)} birinciliği ${seats.includes(0) ? "paylaştınız" : "paylaştı"}`;
}

export default {
  name: "Türkçe",
  otherCode: "EN",
  otherLanguage: "EN: switch to English",
  seats: SEATS,
  card,

  newMatch: "Yeni oyun",
  game: "Oyun",
  games: {
    "maca-kizi": {
      name: "Maça Kızı",
      about: "Her kupa 1, maça kızı 13 ceza puanı. Hepsini toplayan kafa atar.",
    },
    spot: {
      name: "Spot Hearts",
      about: "Her kupa kendi değeri kadar, maça kızı 25 ceza puanı. Kafa atılmaz.",
    },
    classic: { name: "Klasik Hearts" },
    omnibus: { name: "Omnibus Hearts" },
    custom: { name: "Özel kurallar" },
  },
  limit: (total) => `Oyun ${total} puanda biter; puanı en düşük olan kazanır.`,
  shortLimit: (total) => `${total} puanda biter`,
  opponents: "Rakipler",
  agents: {
    easy: "Kolay",
    medium: "Orta",
    hard: "Zor",
    expert: "Uzman",
    random: "Rastgele",
    duck: "Temkinli",
    heuristic: "Kuralcı",
    shooter: "Kafacı",
    pretrained: "Eğitilmiş",
    "pretrained-v1": "Eğitilmiş v1",
    "openspiel:ismcts": "Ağaç araması",
  },
  language: "Dil",
  speed: "Hız",
  speeds: { slow: "Yavaş", normal: "Normal", fast: "Hızlı" },
  start: "Kartları dağıt",
  resume: "Masaya dön",
  keys: "Tuşlar: ← → kartlarda gez, Enter seç, P kartları ver, H ipucu, S puanlar, R kurallar, N yeni oyun",

  savedMatches: "Kayıtlı oyunlar",
  matchesNote: "Oyunlar, sen silene kadar burada kalır.",
  noMatches: "Henüz kayıtlı oyun yok.",
  moreMatches: (count) => `Daha eskileri göster (${count})`,
  onTheTableNow: "şu an masada",
  notSaved: "Kaydedilemedi",
  unreadable: "Okunamayan bir oyun",
  goOn: "Devam et",
  look: "Bak",
  delete: "Sil",
  deleteTitle: "Bu oyun silinsin mi?",
  deleteNote: "Puanları ve kaydı da silinir.",
  keep: "Vazgeç",

  hand: (number) => `${number}. tur`,
  directions: { left: "sola ver", right: "sağa ver", across: "karşıya ver", hold: "değişim yok" },
  yourHand: "Kartların",
  trick: "Yerdeki kartlar",
  lastTrick: "Önceki el",
  dealer: "Dağıtan",
  heartsBroken: "Kupa kırıldı",
  standing: (total, taken) => `Toplam ${total}${taken ? `; bu turda ${taken} puan daha` : ""}`,

  choosePass: (count) => `Vereceğin ${count} kartı seç`,
  chooseMore: (count) => `${count} kart daha seç`,
  readyToPass: "Kartlar hazır",
  passTo: { left: "Sola ver", right: "Sağa ver", across: "Karşıya ver" },
  receivedFrom: { left: "Sağdan gelenler", right: "Soldan gelenler", across: "Karşıdan gelenler" },
  youReceived: (cards) => `Sana ${list(cards.map(card))} geldi`,
  received: "yeni geldi",
  yourLead: "Eli sen açıyorsun",
  yourTurn: "Sıra sende",
  waitingFor: (seat) => `${PLAYERS[seat]} oynuyor`,
  plays: (seat, name) => `${PLAYERS[seat]} ${accusative(card(name))} ${did(seat, "attı")}`,
  takes: (seat, cost) =>
    cost
      ? `${PLAYERS[seat]} ${cost} puan ${did(seat, "aldı")}`
      : `Eli ${PLAYERS[seat].toLowerCase()} ${did(seat, "aldı")}`,

  scores: "Puanlar",
  handColumn: "Tur",
  total: "Toplam",
  noScores: "Henüz biten tur yok.",
  handOver: (number) => `${number}. tur bitti`,
  moon: (seat) => (seat === 0 ? "Kafa attın!" : `${PLAYERS[seat]} kafa attı!`),
  moonNote: "Bütün kupalar ve maça kızı tek oyuncuda toplandı.",
  moonChoice: (isSubtracted) =>
    isSubtracted ? "Puanları ötekilere yazmak oyunu kaybettirecekti; bu yüzden kafa atandan silindi." : "Puanlar ötekilere yazıldı.",
  reset: (seat, from, to) => `${PLAYERS[seat]} tam ${from} puana ${did(seat, "geldi")}; toplam ${to} oldu.`,
  tieBreak: "Sınıra ulaşıldı ama en düşük puanda eşitlik var; oyun sürüyor.",
  sweep: (seat) => `Bütün ceza kartlarını ${PLAYERS[seat].toLowerCase()} ${did(seat, "aldı")}`,
  sweepNote: "Bu oyunda kafa atılmaz; hepsi ceza yazılır.",
  wins: (seats) =>
    seats.length > 1
      ? sharedWin(seats)
      : `Oyunu ${PLAYERS[seats[0]].toLowerCase()} ${seats[0] === 0 ? "kazandın!" : "kazandı"}`,
  winner: "kazanan",
  nextHand: "Sonraki tur",
  download: "Kaydı indir",
  close: "Kapat",

  waiting: "Bekleniyor…",
  unsaved: "Kaydedilemedi: sunucu durunca hamlelerin kaybolacak. Nedeni terminalde yazıyor.",
  retry: "Yeniden dene",
  troubles: {
    0: "Sunucu yanıt vermiyor. kafa play hâlâ çalışıyor mu?",
    404: "Bu oyun artık sunucuda yok. Yeni bir oyun başlat.",
    422: "Kayıtlı oyun okunamıyor. Nedeni terminalde yazıyor.",
    424: "Bu oyundaki rakiplerden biri şu an yok. kafa play komutunu aynı botlarla çalıştır ya da yeni bir oyun başlat.",
    429: "Bütün masalar dolu. Biraz sonra yeniden dene.",
    502: "Botlardan biri hata verdi. Nedeni terminalde yazıyor.",
  },
  otherTrouble: (reason) => `Sunucu isteği reddetti: ${reason}`,
};
