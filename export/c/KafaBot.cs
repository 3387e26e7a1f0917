// A Hearts bot for C#, written by `kafa export`. It calls kafa_bot.c, built as the library kafa_bot.

using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;

namespace Kafa
{
    public enum Direction { Hold, Left, Across, Right }
    public enum HeartPoints { Flat, Rank }
    public enum Moon { Add, Subtract, None, Choose }
    public enum Status { Ok, BadPosition, BadRules, BadArgument, NoMemory }

    /// <summary>A level is any number from 0 to 1.</summary>
    public static class Level
    {
        public const double Easy = 0, Medium = 0.5, Hard = 1;
    }

    public sealed class KafaException : Exception
    {
        public readonly Status Status;

        public KafaException(Status status, string message) : base(message) { Status = status; }
    }

    /// <summary>Start from <c>Rules.Default()</c>. HeartPoints needs an export of its own.</summary>
    [StructLayout(LayoutKind.Sequential)]
    public struct Rules
    {
        public bool Passing, CleanFirstTrick, LeadAnyClub, MustBreakHearts, QueenBreaksHearts;
        public bool LeadHeartsInsteadOfQueen;
        public int JackPoints, NoTricksPoints;
        public HeartPoints HeartPoints;
        public int QueenPoints;
        public Moon Moon;
        public int MatchPoints;
        public bool TieBreak;
        int passCycleLength;
        [MarshalAs(UnmanagedType.ByValArray, SizeConst = 16)] int[] passCycle;

        public Direction[] PassCycle
        {
            get { return passCycle.Take(passCycleLength).Select(each => (Direction)each).ToArray(); }
            set
            {
                passCycleLength = value.Length;
                passCycle = Native.Padded(value.Select(each => (int)each), 16);
            }
        }

        /// <summary>The rules that the bot was exported with.</summary>
        public static Rules Default()
        {
            Rules rules;
            Native.kafa_default_rules(out rules);
            return rules;
        }
    }

    public struct Play
    {
        public readonly int Seat;
        public readonly string Card;

        public Play(int seat, string card) { Seat = seat; Card = card; }
    }

    /// <summary>What the seat to act knows. A card is text such as "QS" or "10h".</summary>
    public sealed class Position
    {
        /// <summary>0 to 3. Play goes left, from seat n to seat n + 1.</summary>
        public int Seat;
        public Direction PassDirection;
        /// <summary>Held now. During the pass, without those already in Passed.</summary>
        public IList<string> Hand = new List<string>();
        public IList<string> Passed = new List<string>(), Received = new List<string>();
        /// <summary>The cards to choose from. If it is empty, all that the rules allow.</summary>
        public IList<string> Legal = new List<string>();
        /// <summary>By seat, before this hand.</summary>
        public int[] Totals = new int[4];
        /// <summary>Every play of this hand so far, in order.</summary>
        public IList<Play> Plays = new List<Play>();
    }

    /// <summary>One bot can play every seat. Its calls take turns, from any thread.</summary>
    public sealed class Bot : IDisposable
    {
        readonly Native.BotHandle handle;

        /// <summary>The same seed and calls give the same cards.</summary>
        public Bot(uint? seed = null, Rules? rules = null)
        {
            var chosen = rules ?? Rules.Default();
            var error = Native.NewError();
            var start = seed ?? unchecked((uint)Guid.NewGuid().GetHashCode());
            Native.Require(Native.kafa_create(ref chosen, start, out handle, error), error);
        }

        public string[] LegalCards(Position position)
        {
            var cards = new int[14];
            Call(position, (given, error) => Native.kafa_legal_cards(handle, given, cards, error));
            return Native.Names(cards);
        }

        /// <summary><c>random</c> is your own number from 0 up to 1, in place of the bot's.</summary>
        public string Play(Position position, double level = Level.Hard, double? random = null)
        {
            var card = new int[1];
            var numbers = random.HasValue ? new[] { random.Value } : null;
            Call(position, (given, error) => Native.kafa_play(handle, given, level, numbers, card, error));
            return Native.Name(card[0]);
        }

        /// <summary>The three cards to pass, or as many as Passed lacks.</summary>
        public string[] Pass(Position position, double level = Level.Hard, double[] random = null)
        {
            if (random != null && random.Length != 3)
                throw new KafaException(Status.BadArgument, "A pass takes three random numbers.");
            var cards = new int[14];
            Call(position, (given, error) => Native.kafa_pass(handle, given, level, random, cards, error));
            return Native.Names(cards);
        }

        /// <summary>The policy's probability for each legal card.</summary>
        public Dictionary<string, float> Probabilities(Position position)
        {
            var byCard = new float[52];
            Call(position, (given, error) => Native.kafa_probabilities(handle, given, byCard, error));
            return LegalCards(position).ToDictionary(name => name, name => byCard[Native.Id(name)]);
        }

        public void Dispose() { handle.Dispose(); }

        void Call(Position position, Func<int[], byte[], Status> call)
        {
            var error = Native.NewError();
            lock (handle) Native.Require(call(Native.Numbers(position), error), error);
        }
    }

    // kafa_bot.h. Its structs are all 32-bit numbers, so a position goes as an array of them.
    static class Native
    {
#if (UNITY_IOS || UNITY_WEBGL) && !UNITY_EDITOR
        const string Library = "__Internal";
#else
        const string Library = "kafa_bot";
#endif
        const CallingConvention C = CallingConvention.Cdecl;

        public sealed class BotHandle : SafeHandle
        {
            public BotHandle() : base(IntPtr.Zero, true) { }
            public override bool IsInvalid { get { return handle == IntPtr.Zero; } }
            protected override bool ReleaseHandle() { kafa_destroy(handle); return true; }
        }

        [DllImport(Library, CallingConvention = C)]
        public static extern void kafa_default_rules(out Rules rules);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status kafa_create(
            ref Rules rules, uint seed, out BotHandle bot, [Out] byte[] error);
        [DllImport(Library, CallingConvention = C)]
        static extern void kafa_destroy(IntPtr bot);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status kafa_legal_cards(
            BotHandle bot, int[] position, [Out] int[] cards, [Out] byte[] error);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status kafa_play(
            BotHandle bot, int[] position, double level, double[] random, [Out] int[] card, [Out] byte[] error);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status kafa_pass(
            BotHandle bot, int[] position, double level, double[] random, [Out] int[] cards, [Out] byte[] error);
        [DllImport(Library, CallingConvention = C)]
        public static extern Status kafa_probabilities(
            BotHandle bot, int[] position, [Out] float[] probabilities, [Out] byte[] error);
        [DllImport(Library, CallingConvention = C)]
        static extern int kafa_parse_card(string text);
        [DllImport(Library, CallingConvention = C)]
        static extern IntPtr kafa_card_name(int card);

        public static byte[] NewError() { return new byte[256]; }

        public static void Require(Status status, byte[] error)
        {
            if (status == Status.Ok) return;
            var length = Array.IndexOf(error, (byte)0);
            throw new KafaException(status, System.Text.Encoding.ASCII.GetString(error, 0, length));
        }

        public static string Name(int card) { return Marshal.PtrToStringAnsi(kafa_card_name(card)); }

        public static string[] Names(int[] list) { return list.Skip(1).Take(list[0]).Select(Name).ToArray(); }

        public static int Id(string name)
        {
            var card = kafa_parse_card(name);
            if (card >= 0) return card;
            throw new KafaException(Status.BadPosition, "\"" + name + "\" is not a card: write \"QS\" or \"10h\".");
        }

        // A list that is too long is cut here, and then refused for its count.
        public static int[] Padded(IEnumerable<int> numbers, int size)
        {
            return numbers.Concat(new int[size]).Take(size).ToArray();
        }

        public static int[] Numbers(Position position)
        {
            if (position == null) throw new KafaException(Status.BadArgument, "The position is null.");
            if (position.Totals == null || position.Totals.Length != 4)
                throw new KafaException(Status.BadPosition, "Totals is four numbers, by seat.");
            var numbers = new List<int> { position.Seat, (int)position.PassDirection };
            foreach (var given in new[] { position.Hand, position.Passed, position.Received, position.Legal })
            {
                var cards = given ?? new string[0];
                numbers.Add(cards.Count);
                numbers.AddRange(Padded(cards.Select(Id), 13));
            }
            var plays = position.Plays ?? new Play[0];
            numbers.AddRange(position.Totals);
            numbers.Add(plays.Count);
            numbers.AddRange(Padded(plays.SelectMany(play => new[] { play.Seat, Id(play.Card) }), 104));
            return numbers.ToArray();
        }
    }
}
