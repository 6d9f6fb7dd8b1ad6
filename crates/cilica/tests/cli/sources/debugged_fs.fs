module Program

let total (prices: int list) =
    let mutable sum = 0
    for price in prices do
        sum <- sum + price
    sum // @inner

[<EntryPoint>]
let main _ =
    let label = "cart"
    let sum = total [ 3; 4 ] // @call
    printfn "%s %d" label sum // @after
    0
