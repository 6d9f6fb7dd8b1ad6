Module Program
    Function Total(prices As Integer()) As Integer
        Dim sum = 0
        For Each price In prices
            sum += price
        Next
        Return sum ' // @inner
    End Function

    Sub Main()
        Dim label = "cart"
        Dim sum = Total({3, 4}) ' // @call
        System.Console.WriteLine($"{label} {sum}") ' // @after
    End Sub
End Module
